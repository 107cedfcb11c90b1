"""The backup's file: a zip archive of the site file, any file of passwords, `state/` and `models/`.

Its member `edgeunidg-backup.json` has `format_version`, the Unix `time`, the keys whose secrets were `left_out`, and
`files`, which gives every other member's time of change in nanoseconds.
"""

import json
import os
import shutil
import stat
import time
import zipfile
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Annotated

from pydantic import BaseModel, Field

from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import lock_folder

FORMAT_VERSION = 1
SITE, SECRETS = Path("site.toml"), Path("site.secrets.toml")
STATE, MODELS = Path("state"), Path("models")
_MANIFEST = "edgeunidg-backup.json"
_WORK = Path(".edgeunidg-backup")
_MOST_GROWTH = 10  # ours are not compressed, so this leaves room for one that was packed again
_MOST_TEXT_BYTES = 50_000_000
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, LookupError, TypeError, RuntimeError, OSError)


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    time: float = Field(ge=0, lt=1e11)
    left_out: list[str]
    """The keys of the settings whose secrets it lacks."""
    files: dict[str, Annotated[int, Field(ge=-(2**63), lt=2**63)]]
    """When each was last changed, in nanoseconds. Examples are ordered by that, and a zip's own times are coarse."""


def default_name() -> str:
    return time.strftime("edgeunidg-%Y-%m-%d-%H%M%S.zip")


@contextmanager
def work_folder() -> Iterator[Path]:
    """An empty one for a backup or a restore, of which only one runs at a time. It is on the site's disk."""
    lock = lock_folder(_WORK, "Another backup or restore of this site is under way. Wait for it to end.")
    try:
        _WORK.chmod(0o700)
        shutil.rmtree(folder := _WORK / "files", ignore_errors=True)
        folder.mkdir()
        yield folder
    finally:
        shutil.rmtree(_WORK, ignore_errors=True)
        os.close(lock)


def pack(folder: Path, left_out: Sequence[str], target: IO[bytes]) -> None:
    """Pictures and weights hardly shrink, so nothing is compressed."""
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    times = {name: path.stat().st_mtime_ns for name, path in paths.items()}
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for name, path in paths.items():
            try:
                archive.write(path, name)
            except UnicodeEncodeError as error:
                raise UserError(f"The name of {name!a} is not UTF-8, so a backup cannot hold it. Rename it.") from error
        manifest = Manifest(time=time.time(), left_out=list(left_out), files=times)
        archive.writestr(_MANIFEST, manifest.model_dump_json(indent=1))


def unpack(source: IO[bytes], folder: Path) -> Manifest:
    """Into an empty folder. Every byte is compared with its checksum on the way."""
    with _reading():
        archive = zipfile.ZipFile(source)
    with archive:
        _check_size(archive, source.seek(0, os.SEEK_END), folder)
        manifest = _read_manifest(archive)
        for name, changed in manifest.files.items():
            (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file, closing(_chunks(archive, name)) as chunks:
                file.writelines(chunks)
            os.utime(path, ns=(changed, changed))
    return manifest


def refusal(why: str) -> UserError:
    return UserError(f"That is no backup that can be restored: {why}. Nothing was changed.")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise refusal(f"it is damaged, or of another kind ({first_line(error)})") from error


def _chunks(archive: zipfile.ZipFile, name: str) -> Generator[bytes, None, None]:
    with _reading(), archive.open(name) as member:
        while chunk := member.read(1 << 20):
            yield chunk


def _check_size(archive: zipfile.ZipFile, packed: int, folder: Path) -> None:
    """zipfile never gives more of a member than the size that it declares."""
    size, free = sum(member.file_size for member in archive.infolist()), shutil.disk_usage(folder).free
    if size > _MOST_GROWTH * packed + 1_000_000:
        raise refusal(f"it would unpack to {size / 1e6:,.0f} MB, far more than its own size")
    if size > free:
        raise UserError(f"The backup needs {size / 1e6:,.0f} MB, and only {free / 1e6:,.0f} MB are free. Make room.")


def _read_manifest(archive: zipfile.ZipFile) -> Manifest:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    if _MANIFEST not in archive.namelist():
        raise refusal(f"it has no {_MANIFEST}, so edgeunidg did not make it")
    for member in members:
        if stat.S_IFMT(member.external_attr >> 16) not in (0, stat.S_IFREG):
            raise refusal(f"{member.filename!r} is a link, or some other special file")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise refusal(f"{member.filename!r} is compressed in an unusual way")
        if member.filename in (_MANIFEST, SITE.name, SECRETS.name) and member.file_size > _MOST_TEXT_BYTES:
            raise refusal(f"{member.filename} is far too long")
    with _reading():
        fields = json.loads(archive.read(_MANIFEST))
        check_format("The backup", fields["format_version"], FORMAT_VERSION)
        manifest = Manifest.model_validate(fields)
    if sorted(member.filename for member in members) != sorted({*manifest.files, _MANIFEST, SITE.name}):
        raise refusal("its files are not those that it lists")
    for name in manifest.files:
        if not _has_a_place(name):
            raise refusal(f"{name!r} lies outside a site's folders")
    return manifest


def _has_a_place(name: str) -> bool:
    top, *below = name.split("/")
    if not below:
        return top in (SITE.name, SECRETS.name)
    return top in (STATE.name, MODELS.name) and not {"", ".", ".."} & {*below}
