"""Keeping a predictor's pictures the same way up as its camera's frames.

`turn.json` has the `turn` with which they were cut from the frames. Without that file, it is 0. Their turned copies
gather in a hidden folder and count only once the file says so, so a kill never leaves some turned and some not.
"""

import json
import logging
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeunidg.errors import UnreadableImage, UserError, check_format, first_line
from edgeunidg.files import cannot_write, lock_folder, sync_folder, write_whole
from edgeunidg.state.appearance import appearance_files
from edgeunidg.teaching import examples, question_folder, trash
from edgeunidg.teaching.pictures import Picture, read_origin

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_NAME = "turn.json"


def follow_turn(state: Path, turn: int) -> None:
    """Before the predictor opens. Pictures that were not cut from a frame, such as uploads, stay as they are."""
    if _read(state) == turn and not _copies(state, turn).exists():
        return
    lock = lock_folder(state, f"{state} is in use by another process. Stop that, or give another --state folder.")
    try:
        _finish(state, before := _read(state))
        if before != turn:
            count = _copy_turned(state, (degrees := (turn - before) % 360), _copies(state, turn))
            for path in appearance_files(state):  # a meter learns anew what its digits look like
                path.unlink()
            _write(state, turn)
            _finish(state, turn)
            if count:
                log.warning(
                    "`turn` has changed, so the %d example(s) in %s are turned by %d degrees too. If it is the camera "
                    "that was turned, and they were right before, run `edgeunidg state turn %s %d`.",
                    *(count, state, degrees, state, 360 - degrees),
                )
    except OSError as error:
        raise cannot_write(state, error) from error
    finally:
        os.close(lock)


def turn_later(state: Path, degrees: int) -> None:
    """At the next start, turn the pictures clockwise by this much more than a change of `turn` does."""
    turn = (_read(state) - degrees) % 360
    shutil.rmtree(_copies(state, turn), ignore_errors=True)
    _write(state, turn)


def _copy_turned(state: Path, degrees: int, copies: Path) -> int:
    """Returns how many of them are examples."""
    shutil.rmtree(copies, ignore_errors=True)
    count = 0
    for folder in (examples.FOLDER, question_folder.FOLDER, trash.FOLDER):
        for path in (state / folder).rglob("*.png"):
            if read_origin(path).frame is None:
                continue
            try:
                picture = Picture.read(path)
            except UnreadableImage:  # the learner passes it over, and says so
                continue
            turned = replace(picture, image=np.rot90(picture.image, -degrees // 90))
            write_whole(copies / path.relative_to(state), turned.png())
            count += folder == examples.FOLDER
    return count


def _finish(state: Path, turn: int) -> None:
    if not (copies := _copies(state, turn)).exists():
        return
    for path in list(copies.rglob("[!.]*.png")):
        if (target := state / path.relative_to(copies)).exists():
            shutil.move(path, target)
            sync_folder(target.parent)
    shutil.rmtree(copies)


def _copies(state: Path, turn: int) -> Path:
    return state / f".turned-{turn}"


def _read(state: Path) -> int:
    path = state / _NAME
    try:
        about = json.loads(path.read_bytes())
        check_format(path, about["format_version"], FORMAT_VERSION)
        return 90 * (0, 90, 180, 270).index(about["turn"])
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}. Put it back from a backup, or delete it.") from error


def _write(state: Path, turn: int) -> None:
    write_whole(state / _NAME, json.dumps({"format_version": FORMAT_VERSION, "turn": turn}))
