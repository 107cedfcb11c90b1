"""A site file and its secrets, changed for the way into a backup and out of it. Their comments stay."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Item

from edgeunidg.runtime.site_file import parse_site, secrets_of
from edgeunidg.streams.passwords import HIDDEN, hide
from edgeunidg.streams.text import read_text
from edgeunidg.studio.addresses import without_secrets

_ADDRESSES = {"source": "camera-password", "mqtt": "mqtt-password"}
_PASSWORDS = (*_ADDRESSES.values(), "token")
_TELLING = re.compile(r"(?i)://|@|pass|pw|token|secret|key|auth|login")
_STRING_OR_COMMENT = re.compile(r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\])*"|'[^']*'|#[^\n]*''', re.S)
Where = tuple[str, ...]
"""The keys that lead to a table, such as ("cameras", "yard")."""


class Settings:
    """`site` and `secrets` are the two documents. A file that is missing counts as empty."""

    def __init__(self, file: Path | None) -> None:
        self.site, self.secrets = _read(file), _read(file and secrets_of(file))

    def write(self, file: Path) -> None:
        file.touch(0o600 if self._holds_secrets() else 0o666)
        file.write_text(self.site.as_string(), "utf-8")
        if self.secrets:
            secrets_of(file).touch(0o600)
            secrets_of(file).write_text(self.secrets.as_string(), "utf-8")

    def tables(self) -> Iterator[Any]:
        """The top, and each camera's and region's, of both documents."""
        for document in (self.site, self.secrets):
            for camera in _cameras(document).values():
                yield camera
                yield from (get(camera, "regions") or {}).values()

    def drop_secrets(self) -> list[str]:
        """Returns the keys that held one. A comment that may hold one goes too."""
        dropped: dict[str, str] = {}
        for where, table in _cameras(self.site).items():
            for key in (*_ADDRESSES, *_PASSWORDS):
                value, shown = self._value(where, key), self._shown(where, key) if key in _ADDRESSES else None
                if value != shown:
                    dropped[_dotted(where, key)] = str(value)
                    put(table, key, shown)
        known = {word for value in dropped.values() for word in (value, *re.findall(r"//[^:]*:(.+)@", value))}

        def screened(match: re.Match[str]) -> str:
            telling = match[0].startswith("#") and (_TELLING.search(match[0]) or any(x in match[0] for x in known))
            return "# A comment that might hold a secret was left out here." if telling else match[0]

        self.site = tomlkit.parse(_STRING_OR_COMMENT.sub(screened, self.site.as_string()))
        apart = [_dotted(where, key) for where, table in _cameras(self.secrets).items() for key in table]
        self.secrets = tomlkit.document()
        return sorted({*dropped, *apart} - {"cameras"})

    def take_secrets(self, box: "Settings", left_out: list[str]) -> list[str]:
        """Those that the box has for the same address, so that none goes to another host. Returns the rest."""
        cameras, found = _cameras(self.site), {"token"} if box._value((), "token") else set()
        for where, table in cameras.items():
            for address, password in _ADDRESSES.items():
                keys = {_dotted(where, address), _dotted(where, password)}
                if not keys & {*left_out}:
                    continue
                users = list(cameras) if address == "source" and not where else [where]  # the top's is inherited
                same = all(self._starless(user, address) == box._starless(user, address) for user in users)
                put(table, address, self._starless(where, address))
                if same and box._value(where, address) != box._shown(where, address):
                    put(table, address, box._shown(where, address))
                    put(_made(self.secrets, where), address, box._value(where, address))
                    found |= keys
                if same and box._value(where, password):
                    put(_made(self.secrets, where), password, box._value(where, password))
                    found |= keys
        return [key for key in left_out if key not in found]

    def take_access(self, box: "Settings") -> None:
        """The page stays where it is, behind the token that it has."""
        for key, document in (("serve", self.site), ("token", self.secrets)):
            if (value := box._value((), key)) and value != self._value((), key):
                put(self.site, key, None)
                put(document, key, value)

    def _value(self, where: Where, key: str) -> Any:
        """As the site runs with it: a secret fills a key that is unset, or in which a part is hidden."""
        own, secret = (get(_cameras(document).get(where, {}), key) for document in (self.site, self.secrets))
        return secret if secret and (not own or HIDDEN in str(own)) else own

    def _shown(self, where: Where, address: str) -> str | None:
        """An address without its secrets. One that stands only among the secrets is secret as a whole."""
        own = get(_cameras(self.site).get(where, {}), address)
        if own in (None, ""):
            return HIDDEN if self._value(where, address) else own
        if re.search(r"\s!\s", text := str(own)):
            return f"{text.split()[0]} ! {HIDDEN}" if _TELLING.search(text) else own
        shown = without_secrets(text) if "://" in text else hide(text)
        return own if shown == text else shown

    def _starless(self, where: Where, address: str) -> str | None:
        """A camera would take the stars for a wrong password, and lock its account."""
        shown = self._shown(where, address)
        return shown.replace(f":{HIDDEN}@", "@") if isinstance(shown, str) else shown

    def _holds_secrets(self) -> bool:
        return any(
            get(table, key) and (key in _PASSWORDS or get(table, key) != self._shown(where, key))
            for where, table in _cameras(self.site).items()
            for key in (*_ADDRESSES, *_PASSWORDS)
        )


def get(table: Any, key: str) -> Any:
    return table.get(_as_written(table, key))


def put(table: Any, key: str, value: object) -> None:
    """None deletes it."""
    if value is None:
        table.pop(_as_written(table, key), None)
    elif get(table, key) != value:
        table[_as_written(table, key)] = value.unwrap() if isinstance(value, Item) else value


def _as_written(table: Any, key: str) -> str:
    return next((own for own in table if own.lower().replace("_", "-") == key), key)


def _dotted(where: Where, key: str) -> str:
    return ".".join((*where, key.lower().replace("_", "-")))


def _read(file: Path | None) -> Any:
    if not (file and file.exists()):
        return tomlkit.document()
    parse_site(text := read_text(file), file)
    return tomlkit.parse(text)


def _cameras(document: Any) -> dict[Where, Any]:
    """The top counts as one."""
    return {(): document} | {("cameras", name): table for name, table in (get(document, "cameras") or {}).items()}


def _made(document: Any, where: Where) -> Any:
    for key in where:
        document = document.setdefault(key, tomlkit.table())
    return document
