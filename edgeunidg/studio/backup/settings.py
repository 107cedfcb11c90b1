"""A site file and its secrets, changed for the way into a backup and out of it. Their comments stay."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgeunidg.addresses import TELLING, as_address
from edgeunidg.runtime.site_file import parse_site, secrets_of
from edgeunidg.secret import HIDDEN
from edgeunidg.streams.text import read_text
from edgeunidg.studio.document import Document, Keys

_ADDRESSES = {"source": "camera-password", "mqtt": "mqtt-password"}
_PASSWORDS = (*_ADDRESSES.values(), "token")
_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*''', re.DOTALL
)


class Settings:
    """A file that is missing counts as empty."""

    def __init__(self, file: Path | None) -> None:
        self.site, self._secrets = _read(file), _read(file and secrets_of(file))

    def write(self, file: Path) -> None:
        file.touch(0o600 if any(self.site.get(keys) for keys in self._secret_keys()) else 0o666)
        file.write_text(self.site.text(), "utf-8")
        if self._secrets.get(()):
            secrets_of(file).touch(0o600)
            secrets_of(file).write_text(self._secrets.text(), "utf-8")

    def each(self, *names: str) -> Iterator[tuple[Document, Keys, str]]:
        """Wherever one of these settings is set, in either file, with its value."""
        for document in (self.site, self._secrets):
            for camera in _cameras(document):
                regions = [(*camera, "regions", id) for id in document.get((*camera, "regions")) or ()]
                for keys in [(*table, name) for table in (camera, *regions) for name in names]:
                    if value := document.get(keys):
                        yield document, keys, str(value)

    def drop_secrets(self) -> list[str]:
        """Returns the keys that held one. A comment that may hold one goes too."""
        dropped = {keys: str(self._value(keys)) for keys in self._secret_keys()}
        for keys in dropped:
            self.site.set(keys, self._shown(keys))
        known = {word for value in dropped.values() for word in (value, *re.findall(r"//[^:]*:(.+)@", value))}

        def screened(match: re.Match[str]) -> str:
            telling = match[0].startswith("#") and (TELLING.search(match[0]) or any(x in match[0] for x in known))
            return "# A comment that might hold a secret was left out here." if telling else match[0]

        apart = [
            (*camera, key.lower().replace("_", "-"))
            for camera in _cameras(self._secrets)
            for key in self._secrets.get(camera)
        ]
        self.site = Document(_STRING_OR_COMMENT.sub(screened, self.site.text()), Path("site.toml"))
        self._secrets = _read(None)
        return sorted(set(map(".".join, (*dropped, *apart))) - {"cameras"})

    def take_secrets(self, box: "Settings", left_out: list[str]) -> list[str]:
        """Those that the box has for the same address, so that none goes to another host. Returns the rest."""
        missing = set(left_out) - ({"token"} if box._value(("token",)) else set())
        for camera in _cameras(self.site):
            for name, password_name in _ADDRESSES.items():
                address, password = (*camera, name), (*camera, password_name)
                dotted = {".".join(address), ".".join(password)}
                if not dotted & missing:
                    continue
                # Every camera inherits the password at the top.
                users = [(*x, name) for x in _cameras(self.site)] if address == ("source",) else [address]
                same = all(self._starless(user) == box._starless(user) for user in users)
                self.site.set(address, self._starless(address))
                for keys in (address, password):
                    if same and keys in box._secret_keys():
                        self.site.set(keys, box._shown(keys))
                        self._secrets.set(keys, box._value(keys))
                        missing -= dotted
        return sorted(missing)

    def take_access(self, box: "Settings") -> None:
        """The page stays where it is, behind the token that it has."""
        for keys, document in ((("serve",), self.site), (("token",), self._secrets)):
            if (value := box._value(keys)) and value != self._value(keys):
                self.site.set(keys, None)
                document.set(keys, value)

    def _secret_keys(self) -> list[Keys]:
        every = [(*camera, name) for camera in _cameras(self.site) for name in (*_ADDRESSES, *_PASSWORDS)]
        return [keys for keys in every if self._value(keys) not in ("", self._shown(keys))]

    def _value(self, keys: Keys) -> Any:
        """As the site runs with it: a secret fills a key that is unset, or in which a part is hidden."""
        own, secret = self.site.get(keys), self._secrets.get(keys)
        return secret if secret and (own in (None, "") or HIDDEN in str(own)) else own

    def _shown(self, keys: Keys) -> Any:
        """What anyone may see of it. An address that stands only among the secrets is secret as a whole."""
        if keys[-1] in _PASSWORDS:
            return None
        if not isinstance(own := self.site.get(keys), str | None):
            return own
        if not own:
            return HIDDEN if self._value(keys) else own
        return str(as_address(own))

    def _starless(self, keys: Keys) -> Any:
        """A camera would take the stars for a wrong password, and lock its account."""
        shown = self._shown(keys)
        return shown.replace(f":{HIDDEN}@", "@") if isinstance(shown, str) else shown


def _read(file: Path | None) -> Document:
    if not (file and file.exists()):
        return Document("", Path("site.toml"))
    parse_site(text := read_text(file), file)
    return Document(text, file)


def _cameras(document: Document) -> list[Keys]:
    """The top counts as one."""
    return [(), *(("cameras", id) for id in document.get(("cameras",)) or ())]
