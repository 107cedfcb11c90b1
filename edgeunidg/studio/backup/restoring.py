"""Putting a backup in the place of a site. What was there is moved aside, and never deleted."""

import errno
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

from edgeunidg.addresses import PIPELINE
from edgeunidg.errors import TooLarge, UserError, first_line
from edgeunidg.files import lock_folder
from edgeunidg.pictures.decoding import SUFFIXES, check_received_file
from edgeunidg.runtime.site_file import secrets_of
from edgeunidg.state.site import folders_in
from edgeunidg.studio.backup.archive import MODELS, SECRETS, SITE, STATE, refusal, unpack, work_folder
from edgeunidg.studio.backup.saving import MODEL_KEYS, check_apart
from edgeunidg.studio.backup.settings import Settings


class Restored(NamedTuple):
    time: float
    """When the backup was made."""
    missing: list[str]
    """The keys whose secrets must be given again."""
    earlier: Path | None
    """The folder that holds what was replaced."""


def restore(
    source: IO[bytes], file: Path, state: Path, stopped: Callable[[], AbstractContextManager[object]] | None = None
) -> Restored:
    """Only the site `file`, its secrets, `state` and the models in `models/` are written, whatever the backup says.

    The page gives `stopped`, within which its site stands still. It can restore no setting that it could not make.
    """
    check_apart(state, file)
    try:
        with work_folder() as folder:
            manifest = unpack(source, folder)
            settings, box = _unpacked_settings(folder), _present_settings(file)
            if stopped:
                _check_harmless(settings)
                _check_pictures(folder, manifest.files)
            models = _models(settings, manifest.files)
            _move_state(settings, state)
            missing = settings.take_secrets(box, manifest.left_out)
            settings.take_access(box)
            for name in (SITE, SECRETS):
                (folder / name).unlink(missing_ok=True)
            settings.write(folder / SITE)
            with stopped() if stopped else ExitStack(), _locked(state):
                earlier = _swap(folder, file, state, models)
    except OSError as error:
        raise UserError(f"Cannot restore: {first_line(error)}. The site is as it was.") from error
    return Restored(manifest.time, missing, earlier)


def _unpacked_settings(folder: Path) -> Settings:
    try:
        return Settings(folder / SITE)
    except UserError as error:
        raise refusal(str(error).replace(f"{folder}/", "its ").removesuffix(".")) from error


def _present_settings(file: Path) -> Settings:
    """A site file that is broken is a good reason to restore."""
    try:
        return Settings(file)
    except UserError:
        return Settings(None)


def _check_harmless(settings: Settings) -> None:
    """A pipeline can run almost anything, and an output overwrites a file."""
    for _, keys, value in settings.each("source", "out", "video"):
        if PIPELINE.search(value) if keys[-1] == "source" else _leaves_the_folder(Path(value)):
            raise UserError(
                "This backup has a GStreamer pipeline, or writes outside the site's folder, which the page may not "
                "set up. If you trust it, use `edgeunidg restore`. Nothing was changed."
            )


def _check_pictures(folder: Path, files: Iterable[str]) -> None:
    """They have come over the network too, and the site would decode them as it starts."""
    for name in files:
        try:
            if Path(name).suffix.lower() in SUFFIXES:
                check_received_file(folder / name)
        except TooLarge as error:
            cause = str(error).replace(f"{folder}/", "its ")
            raise UserError(f"{cause} Or restore this backup with `edgeunidg restore`. Nothing was changed.") from error


def _leaves_the_folder(path: Path) -> bool:
    return path.is_absolute() or ".." in path.parts or str(path).startswith("~")


def _models(settings: Settings, files: Iterable[str]) -> list[Path]:
    """Those in `models/` that the settings name, whether the backup has them or they are yet to come."""
    named = {Path(value) for _, _, value in settings.each(*MODEL_KEYS)}
    named = {path for path in named if MODELS in path.parents and not _leaves_the_folder(path)}
    for path in map(Path, files):
        if MODELS in path.parents and not named & {path, *path.parents}:
            raise refusal(f"{str(path)!r} belongs to none of its models")
    return sorted(path for path in named if not named & {*path.parents})


def _move_state(settings: Settings, state: Path) -> None:
    """To where this box keeps it."""
    for document, keys, named in settings.each("state"):
        if not (path := Path(named)).is_relative_to(STATE) or _leaves_the_folder(path):
            raise refusal(f"it keeps state in {named!r}, outside its folders")
        document.set(keys, (state / path.relative_to(STATE)).as_posix())


@contextmanager
def _locked(state: Path) -> Iterator[None]:
    with ExitStack() as stack:
        for path in {state, *(folder.path for folder in folders_in(state, 0))} if state.is_dir() else ():
            busy = f"{path} is in use. Stop edgeunidg first, or restore on its page. Nothing was changed."
            stack.callback(os.close, lock_folder(path, busy))
        yield


def _swap(folder: Path, file: Path, state: Path, models: Sequence[Path]) -> Path | None:
    """The site file goes first and comes last, so a power cut never leaves one with a part of another's state.

    The state's folder itself stays, as it may be a link or a mount.
    """
    earlier = next(path for number in count(1) if not os.path.lexists(path := Path(f"before-restore-{number}")))
    site, secrets = file.resolve(), secrets_of(file).resolve()
    leaving = {site: SITE, secrets: SECRETS} | {path: path for path in models}
    leaving |= {path: STATE / path.name for path in state.glob("*") if path.name != "lost+found"}
    coming = {path: state / path.name for path in (folder / STATE).glob("*")}
    coming |= {folder / path: path for path in models} | {folder / SECRETS: secrets, folder / SITE: site}
    os.sync()
    with ExitStack() as undo:
        for source, target in [*((path, earlier / name) for path, name in leaving.items()), *coming.items()]:
            if os.path.lexists(source):
                _move(source, target, undo)
        undo.pop_all()
    os.sync()
    return earlier if earlier.exists() else None


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    for parent in reversed(target.parents):
        if not parent.exists():
            parent.mkdir()
            undo.callback(parent.rmdir)
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _move_between_disks(source, target)
    undo.callback(shutil.move, target, source)


def _move_between_disks(source: Path, target: Path) -> None:
    """A copy that is cut short, as by a full disk, is taken away again."""
    try:
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
        os.sync()
    except BaseException:
        _delete(target)
        raise
    _delete(source)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
