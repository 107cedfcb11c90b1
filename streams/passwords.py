"""Addresses as people type them, and keeping their passwords out of sight."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

_SECRET_PARAMETER = re.compile(r"(?i)((?:pass(?:word|wd)?|pwd|pw|pas|token|key|secret|auth)=).*", re.DOTALL)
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
        return f"{self.scheme}://{_without_parameters(self.place)}"


def hide(text: str) -> str:
    """For quoting what may be a mistyped address."""
    return _without_parameters(re.sub(r"(?s):.*@", ":***@", text))


def _without_parameters(text: str) -> str:
    """Some cameras take the password as a parameter. Nothing says where it ends, so all the rest goes."""
    return _SECRET_PARAMETER.sub(r"\1***", text)
