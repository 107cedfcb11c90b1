"""Addresses as people type them, and keeping their passwords out of sight."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

HIDDEN = "***"
_SECRET_PARAMETER = re.compile(r"(?i)((?:pass(?:word|wd)?|pwd|pw|pas|token|key|secret|auth)=).*", re.DOTALL)
_HARMLESS = re.compile(
    r"(?i)(ch|chn|channel|chid|cam|camera|subtype|stream|streamtype|profile|quality|resolution|size|width|height|fps"
    r"|videocodec|codec|action|unicast|proto|compression)=[\w.-]{1,20}"
)
_KEY_IN_PATH = re.compile(r"(?i)(?<=/)[\w-]*?([a-z0-9]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3})[\w-]*")
_HOST_THEN_PATH = re.compile(r"([^:@/]+|(\d+\.\d+\.\d+\.\d+|localhost|\[[0-9a-fA-F:]+\])(:\d+)?)/")


@dataclass(frozen=True)
class Address:
    scheme: str
    place: str = field(repr=False)
    """The host, and all that follows it."""
    user: str = field(default="", repr=False)
    passwords: tuple[str, ...] = field(default=(), repr=False)
    """What may have been meant: `%40` in a URL is an @, unless the password really has those three characters."""

    @classmethod
    def parse(cls, text: str, password: str | None = None) -> "Address":
        """The last @ ends the password, so that needs no escaping. A `password` given apart is taken as it is."""
        scheme, _, rest = text.strip().partition("://")
        login, _, place = ("", "", rest) if _HOST_THEN_PATH.match(rest) else rest.rpartition("@")
        user, colon, typed = login.partition(":")
        meant = dict.fromkeys([unquote(typed, errors="surrogateescape"), typed]) if colon else ()
        return cls(scheme.lower(), place, unquote(user), (password,) if password else tuple(meant))

    def urls(self) -> list[str]:
        """To try in turn."""
        user = quote(self.user, safe="")
        logins = [f"{user}:{quote(word, safe='', errors='surrogateescape')}@" for word in self.passwords]
        return [f"{self.scheme}://{login}{self.place}" for login in logins or [f"{user}@" * bool(user)]]

    def __str__(self) -> str:
        return f"{self.scheme}://{_without_keys(_without_parameters(self.place))}"


def hide(text: str) -> str:
    """For quoting what may be a mistyped address."""
    text = re.sub(r"(?s):.*@", f":{HIDDEN}@", text)
    text = _without_parameters(text) if "=" in text else text  # a glob may have a ?
    return _without_keys(text) if re.match(r"\w\w+:", text) else text  # a file's name is no secret


def _without_keys(text: str) -> str:
    """Some recorders, such as UniFi Protect, have no login but a long random word or a UUID in the path."""
    return _KEY_IN_PATH.sub(HIDDEN, text)


def _without_parameters(text: str) -> str:
    """Some cameras take the login as parameters, under any name. Nothing says where a password ends, so all from the
    first unknown one goes."""
    place, mark, query = text.partition("?")
    shown = []
    for parameter in query.split("&") if query else ():
        if not _HARMLESS.fullmatch(parameter):
            name, equals, _ = parameter.partition("=")
            shown.append(f"{name}=" * bool(equals) + HIDDEN)
            break
        shown.append(parameter)
    return _SECRET_PARAMETER.sub(rf"\1{HIDDEN}", place + mark + "&".join(shown))
