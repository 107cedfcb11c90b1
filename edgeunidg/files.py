"""Writing files without harming those already there, and knowing them again."""

import errno
import hashlib
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs
from numpy.typing import NDArray

from edgeunidg.errors import FolderInUse, UserError, first_line


def check_writable(path: Path, *, protect: Iterable[Path] = (), full_is_fine: bool = False) -> None:
    """Refuse an output that cannot be written, or that is one of the files in `protect`. Creates nothing."""
    try:
        if path.is_dir():
            raise UserError(f"Cannot write {path}: it is a folder. Give a file name.")
        if any(_same_file(path, other) for other in protect):
            raise UserError(f"Cannot write {path}: this command also uses that file. Choose another name.")
        if path.exists() and not os.access(path, os.W_OK):
            raise PermissionError("it is read-only")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if not (full_is_fine and is_full(error)):
            raise cannot_write(path, error) from error


def is_full(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def cannot_write(path: Path | str, error: BaseException) -> UserError:
    return UserError(f"Cannot write {path}: {first_line(error)}. Choose a writable place with free space.")


def _same_file(a: Path, b: Path) -> bool:
    return a.samefile(b) if a.exists() and b.exists() else a.resolve() == b.resolve()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` only once it is complete and on disk."""
    target = path.resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
            sync_folder(target.parent)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(path, error) from error


def sync_folder(folder: Path) -> None:
    """Make a renaming outlast a power cut, where the file system allows."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_whole(path: Path, content: bytes | str) -> None:
    """Write all of `content`, or leave `path` as it was."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def write_together(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all are written."""
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(replacing(path)).write_bytes(content)


def is_still_at(path: Path, opened: os.stat_result) -> bool:
    """Whether a file or folder that was opened at `path` has been neither moved nor deleted."""
    try:
        return os.path.samestat(opened, path.stat())
    except OSError:
        return False


def lock_folder(path: Path, busy: str) -> int:
    """Make it, and lock it until the descriptor is closed or the process ends. `busy` is the error if it is locked."""
    try:
        import fcntl
    except ImportError as error:
        raise UserError("--state needs Linux or macOS.") from error
    try:
        path.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            stack.pop_all()
    except BlockingIOError as error:
        raise FolderInUse(busy) from error
    except OSError as error:
        raise cannot_write(path, error) from error
    return descriptor


def cache_folder() -> Path:
    return Path(os.environ.get("EDGEUNIDG_CACHE") or platformdirs.user_cache_dir("edgeunidg"))


def short_hash(value: object) -> str:
    """For a name that must be safe anywhere, and the same in every run."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:10]


def checksum(arrays: Mapping[str, NDArray[Any]]) -> str:
    """SHA-256 over each name and its array's bytes, in order of name."""
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(name.encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
