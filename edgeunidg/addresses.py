"""Addresses of cameras and brokers as people type them, and how much of one may be shown.

Nothing marks a key in a URL, and nothing says where one ends. So a URL is shown only as far as it is made of parts that
are known to be harmless.
"""

import re
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote, unquote

from pydantic import AfterValidator

from edgeunidg.secret import HIDDEN, Secret, revealed

PIPELINE = re.compile(r"\s!\s")
TELLING = re.compile(r"(?i)://|@|pass|pw|token|secret|key|auth|login|location|cookie")
"""Free text with any of these may hold a secret."""

_HOST = r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::\d{1,5})?"
_HOST_THEN_PATH = re.compile(r"([^:@/]+|(\d+\.\d+\.\d+\.\d+|localhost|\[[0-9a-fA-F:]+\])(:\d+)?)/")
_LOGIN_THEN_QUERY = re.compile(rf"(?s)(?:(.*?)@)??({_HOST}/[^@]*[?&]\w+=.*)")
_LIKE_AN_ADDRESS = re.compile(
    r"(?is):.*@|\?.*=|(pass\w*|pwd?|token|key|secret|auth)=|^\W*([\w.-]{2,}:|(rtsp|http)s?\W*//)"
)
_HARMLESS_PARAMETER = re.compile(
    r"(?i)(ch|chn|channel|chid|cam|camera|subtype|stream|streamtype|profile|quality|resolution|size|width|height|fps"
    r"|videocodec|codec|action|unicast|proto|compression)=(.+)"
)
_WORD_OR_NUMBER = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+|\d+")


@dataclass(frozen=True)
class Address:
    """A URL in its parts. It prints without its login and its keys."""

    scheme: str
    place: str = field(repr=False)
    """The host, and all that follows it. That may hold a key."""
    user: str = field(repr=False)
    passwords: tuple[Secret, ...]
    """What may have been meant: `%40` in a URL is an @, unless the password really has those three characters."""
    shown_place: str

    @classmethod
    def parse(cls, text: Secret | str, password: Secret | None = None) -> "Address":
        """The last @ ends the password, so that needs no escaping. A `password` given apart is taken as it is."""
        scheme, login, place = _split(revealed(text))
        user, colon, typed = login.partition(":")
        meant = dict.fromkeys([unquote(typed, errors="surrogateescape"), typed]) if colon else ()
        passwords = (password,) if password else tuple(map(Secret, meant))
        shown_place = _harmless_start(_split(str(text))[2])
        return cls(scheme, place, unquote(user), passwords, shown_place)

    def urls(self) -> list[Secret]:
        """With the login, to try in turn."""
        user = quote(self.user, safe="")
        logins = [f"{user}:{quote(revealed(word), safe='', errors='surrogateescape')}@" for word in self.passwords]
        logins = logins or [f"{user}@" if user else ""]
        return [Secret(f"{self.scheme}://{login}{self.place}", str(self)) for login in logins]

    def __str__(self) -> str:
        return f"{self.scheme}://{self.shown_place}"


def as_address(given: Secret | str) -> Secret:
    """Any source or broker, even a mistyped one. It prints with its user, and a file's name prints whole."""
    if isinstance(given, Secret) and str(given) != HIDDEN:
        return given
    return Secret(revealed(given), _shown(revealed(given)))


SecretAddress = Annotated[Secret, AfterValidator(as_address)]


def _shown(text: str) -> str:
    if PIPELINE.search(text) and not re.match(r"\s*\w+://", text):
        element = re.match(r"\s*([\w-]+)\s", text)
        return f"{element[1] if element else HIDDEN} ! {HIDDEN}" if TELLING.search(text) else text
    if "://" not in text and not _LIKE_AN_ADDRESS.search(text):
        return text
    scheme, login, place = _split(text)
    user, colon, _ = login.partition(":")
    if not all(map(_is_plain, unquote(user).split("@"))):  # some brokers take a token for the user
        user = HIDDEN
    start = f"{scheme}://" if scheme else ""
    if login:
        start += f"{user}:{HIDDEN}@" if colon else f"{user}@"
    return start + _harmless_start(place)


def _split(text: str) -> tuple[str, str, str]:
    """The scheme, the login and the rest. Each may be empty."""
    scheme = re.match(r"\s*(?:(\w+)://)?", text)
    assert scheme
    rest = text[scheme.end() :].rstrip()
    if _HOST_THEN_PATH.match(rest):
        login, place = "", rest
    elif with_query := _LOGIN_THEN_QUERY.fullmatch(rest):
        login, place = with_query.groups("")
    else:
        login, _, place = rest.rpartition("@")
    return (scheme[1] or "").lower(), login, place


def _harmless_start(place: str) -> str:
    """The host, then the path while it has plain names, then the parameters while they are known."""
    path, mark, query = place.partition("?")
    host, *names = path.split("/")
    if not re.fullmatch(_HOST, host):
        return HIDDEN if place else ""
    shown = host
    for name in names:
        if not _is_plain(name):
            return f"{shown}/{HIDDEN}"
        shown += f"/{name}"
    for parameter in query.split("&") if query else ():
        known = _HARMLESS_PARAMETER.fullmatch(parameter)
        if not (known and _is_plain(known[2])):
            name, _, value = parameter.partition("=")
            return shown + mark + (f"{name}={HIDDEN}" if value.strip("=") and _is_plain(name) else HIDDEN)
        shown, mark = shown + mark + parameter, "&"
    return shown


def _is_plain(name: str) -> bool:
    """A few short words and numbers, as in h264Preview_01_main. A key that a machine has drawn is more jumbled."""
    runs = re.split(r"[_.-]|%20", name)
    parts = [len(_WORD_OR_NUMBER.findall(run)) for run in runs]
    short = all(re.fullmatch(r"\w{0,15}", run) and not re.search(r"\d{6}", run) for run in runs)
    return short and max(parts) <= 4 and sum(parts) <= 7
