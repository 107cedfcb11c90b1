"""The errors that a user can cause and cure."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the cause and the cure; the command line exits with status 2."""

    def __init__(self, *message: object, field: str | None = None) -> None:
        """`field` is the one of a request that is the cause, so that the page can show this beside it."""
        super().__init__(*message)
        self.field = field


class UnreadableImage(UserError):
    """One image could not be decoded. Whatever reads many images skips it and goes on."""


class TooLarge(UnreadableImage):
    """Its header asks for more pixels than are allowed."""


class Forbidden(UserError):
    """The owner has not turned this on."""


class Conflict(UserError):
    """Someone else has changed it in the meantime."""


class FolderInUse(UserError):
    """Another process holds its lock."""


_NOT_LIGHT = {"torch", "torchvision", "timm", "onnx", "matplotlib", "sklearn", "jinja2", "pyarrow"}


@contextmanager
def full_install(what: str) -> Iterator[None]:
    """Within this, importing what the light install leaves out says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _NOT_LIGHT:
            raise
        raise UserError(
            f"{what} needs the full install, with torch, and {error.name} is missing here. Run `make install` or "
            "`pip install .` in a clone of edgeunidg, with a new environment."
        ) from error


@contextmanager
def about_field(field: str) -> Iterator[None]:
    """Within this, an error that names no field is about this one."""
    try:
        yield
    except UserError as error:
        error.field = error.field or field
        raise


def check_format(path: object, found: int, newest: int) -> None:
    if found > newest:
        raise UserError(f"{path} has format version {found}, and this release reads up to {newest}. Upgrade edgeunidg.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A " Did you mean ...?" to append to a message, or nothing if no choice is close."""
    close = get_close_matches(word, list(choices), n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(map(repr, close))}?" if close else ""


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few, for a message."""
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")


def first_line(error: BaseException) -> str:
    """A library's error, cut down to fit inside one of ours."""
    text = (getattr(error, "strerror", None) or str(error)).strip()
    return text.splitlines()[0][:200].rstrip(".:") if text else type(error).__name__


# How torch, CUDA's libraries, ONNX Runtime, OpenCV, Pillow and the loader say it. On a Jetson, torch trips over NVML
# while it is composing its own message.
_NO_MEMORY = re.compile(
    r"out of memory|insufficient memory|(can't|cannot|failed to) allocate|bad_alloc|_STATUS_ALLOC_FAILED"
    r"|NVML_SUCCESS == r INTERNAL ASSERT|can't start new thread|failed to map segment",
    re.IGNORECASE,
)


def out_of_memory(error: BaseException | None) -> BaseException | None:
    """The error or the cause of it that says so, if any. Our own messages quote users' text, and are not searched."""
    if error is None or isinstance(error, MemoryError):
        return error
    return (
        error if not isinstance(error, UserError) and _NO_MEMORY.search(str(error)) else out_of_memory(error.__cause__)
    )
