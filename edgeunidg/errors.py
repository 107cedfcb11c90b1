"""The errors that a user can cause and cure."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the cause and the cure; the command line exits with status 2."""


class UnreadableImage(UserError):
    """One image could not be decoded. Whatever reads many images skips it and goes on."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A " Did you mean ...?" to append to a message, or nothing if no choice is close."""
    close = get_close_matches(word, list(choices), n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of ours."""
    text = (getattr(error, "strerror", None) or str(error)).strip()
    return text.splitlines()[0][:200].rstrip(".:") if text else type(error).__name__
