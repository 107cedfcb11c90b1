"""Making a backup, while the site runs or not."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, NamedTuple

from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError, first_line
from edgeunidg.files import short_hash
from edgeunidg.history.format import FILE as HISTORY
from edgeunidg.studio.backup.archive import MODELS, SITE, STATE, pack, work_folder
from edgeunidg.studio.backup.settings import Settings

MODEL_KEYS = ("model", "teacher", "backbone")
_TRIES = 20
# Unfinished files, messages to a running site, and what SQLite keeps beside a history.
_PASSED_OVER = re.compile(rf"\..*|lost\+found|command-[0-9a-f]{{32}}\..*|view\.accepted|{HISTORY}-(wal|shm)")
# These change all the time, and nothing else rests on them.
_RESTLESS = re.compile(
    rf"state/(.*/)?(timeline/\w+/\d+\.jpg|(?<!examples/)questions/[^/]+|{HISTORY}|.*\.(jsonl|csv|mp4|mov|mkv|avi))"
)


class _File(NamedTuple):
    path: Path
    inode: int
    changed: int


def back_up(file: Path, site: SiteConfig, target: IO[bytes], *, secrets: bool) -> list[str]:
    """`site` is as it runs, with the flags and variables. Returns the keys whose secrets were left out."""
    if not file.is_file():
        raise UserError(f"There is no site file {file}, so there is nothing to back up yet.")
    try:
        with work_folder() as folder:
            settings = _snapshot(file, site, folder)
            left_out = [] if secrets else settings.drop_secrets()
            settings.write(folder / SITE)
            pack(folder, left_out, target)
    except OSError as error:
        about = f" ({error.filename})" if error.filename else ""
        raise UserError(
            f"Cannot make the backup: {first_line(error)}{about}. Check the disk's room and rights."
        ) from error
    return left_out


def check_apart(folder: Path, file: Path) -> None:
    if any(path.resolve().is_relative_to(folder.resolve()) for path in (file, Path())):
        raise UserError(f"{folder} holds the site file or the working folder. Give what it names a folder of its own.")


def _snapshot(file: Path, site: SiteConfig, folder: Path) -> Settings:
    """It catches up with what has changed until nothing has, so the copy is of one moment."""
    copied: dict[Path, _File] = {}
    last = None
    for _ in range(_TRIES):
        settings = Settings(file)
        files = dict(_listing(_gather(settings, site, file)))
        steady = {name: x for name, x in files.items() if not _RESTLESS.fullmatch(name.as_posix())}
        if (now := (settings.site.text(), steady)) == last and steady.items() <= copied.items():
            return settings
        last = now
        for name in [name for name in copied if copied[name] != files.get(name)]:
            del copied[name]
            (folder / name).unlink()
        for name in files.keys() - copied.keys():
            with suppress(FileNotFoundError):
                _copy(files[name].path, folder / name)
                copied[name] = files[name]
    raise UserError("The site's files keep changing. Try again when no one is teaching it.")


def _gather(settings: Settings, site: SiteConfig, file: Path) -> dict[Path, Path]:
    """The folders and files that the settings name, by their place in the backup, which the settings then name."""
    for key in ("state", *MODEL_KEYS):
        value = getattr(site, key)
        if value and (key != "state" or value.exists()) and _path(settings.site.get((key,)) or "") != _path(value):
            settings.site.set((key,), str(value))
    places: dict[Path, Path] = {site.state.resolve(): STATE} if site.state else {}
    for document, keys, named in settings.each("state", *MODEL_KEYS):
        path = _path(named)
        if keys[-1] == "state" or path.exists():
            check_apart(path, file)
            place = places.setdefault(path.resolve(), _place(keys[-1], path, site.state))
            if place != path:
                document.set(keys, place.as_posix())
    return {place: path for path, place in places.items()}


def _path(value: object) -> Path:
    return Path(str(value)).expanduser() if str(value).startswith("~/") else Path(str(value))


def _place(key: str, path: Path, state: Path | None) -> Path:
    """A model keeps its name and its folder's, after which its state is named."""
    own = short_hash(path.resolve())
    if key != "state":
        at_home = MODELS in path.parents and ".." not in path.parts
        return path if at_home else MODELS / own / Path(os.path.normpath(path.absolute())).parent.name / path.name
    if state and path.resolve().is_relative_to(state.resolve()):
        return STATE / path.resolve().relative_to(state.resolve())
    return STATE / own


def _listing(places: Mapping[Path, Path]) -> Iterator[tuple[Path, _File]]:
    for place, path in places.items():
        yield from _below(path, place, ())


def _below(path: Path, place: Path, above: tuple[Path, ...]) -> Iterator[tuple[Path, _File]]:
    """It follows links, but not in a circle."""
    with suppress(FileNotFoundError):
        if path.is_file():
            found = path.stat()
            yield place, _File(path, found.st_ino, found.st_mtime_ns)
        elif path.is_dir() and (real := path.resolve()) not in above:
            for child in path.iterdir():
                if not _PASSED_OVER.fullmatch(child.name):
                    yield from _below(child, place / child.name, (*above, real))


def _copy(path: Path, target: Path) -> None:
    """A site replaces its files and never changes them, so a hard link holds one as it is. Only the history differs."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if path.name == HISTORY:
        return _copy_history(path, target)
    try:
        os.link(path.resolve(), target)
    except OSError:
        shutil.copy2(path, target)


def _copy_history(path: Path, target: Path) -> None:
    try:
        live = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)
        with closing(live), closing(sqlite3.connect(target)) as copy:
            live.backup(copy)
    except sqlite3.Error as error:
        raise UserError(f"Cannot copy {path}: {first_line(error)}. Move it away if it is damaged.") from error
