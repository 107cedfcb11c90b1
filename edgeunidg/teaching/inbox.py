"""Commands from another process. They wait as files in the state folder, for whoever holds it to carry them out."""

import base64
import json
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, get_args

from edgeunidg.errors import FolderInUse, UserError, check_format, first_line
from edgeunidg.files import lock_folder, write_whole
from edgeunidg.teaching.classes import read_given
from edgeunidg.teaching.commands import Command, Done, Sendable, apply
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.pictures import Picture

FORMAT_VERSION = 1
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(Sendable)}
_PATIENCE_S, _POLL_S = 120.0, 0.05

Reply = dict[str, Any]
"""`examples`, the id and label of each that was taught or withdrawn, and `added`, the classes that are new."""


def send(state: Path, commands: Sequence[Command], room_mb: float) -> Reply:
    """To the stream that holds the folder. If none does, or it ends meanwhile, they are carried out here."""
    request = state / f"command-{uuid.uuid4().hex}.json"
    reply, deadline = request.with_suffix(".reply"), time.monotonic() + _PATIENCE_S
    try:
        while not reply.exists():
            with suppress(FolderInUse), _holding(state):
                if reply.exists():  # the stream answered, and then ended
                    break
                examples = Examples(state, room_mb)
                examples.take_classes(read_given(state))
                return _reply(apply(commands, examples))
            if not (request.exists() or reply.exists()):
                write_whole(
                    request, json.dumps({"format_version": FORMAT_VERSION, "commands": [*map(_pack, commands)]})
                )
            if time.monotonic() > deadline:
                raise UserError(f"The stream that uses {state} has not answered. Check it, and try again.")
            time.sleep(_POLL_S)
        answer = json.loads(reply.read_bytes())
    finally:
        request.unlink(missing_ok=True)
        reply.unlink(missing_ok=True)
    if "error" in answer:
        raise UserError(answer["error"])
    return answer


def serve(state: Path, carry_out: Callable[[Sequence[Command]], Done]) -> None:
    """Answer those that wait."""
    for request in state.glob("command-*.json"):
        try:
            about = json.loads(request.read_bytes())
            check_format(request, about["format_version"], FORMAT_VERSION)
            reply = _reply(carry_out(list(map(_unpack, about["commands"]))))
        except FileNotFoundError:  # its sender has given up
            continue
        except UserError as error:
            reply = {"error": str(error)}
        except (OSError, ValueError, LookupError, TypeError) as error:
            reply = {"error": f"The stream cannot read {request}: {first_line(error)}."}
        try:
            write_whole(request.with_suffix(".reply"), json.dumps(reply))
        finally:
            request.unlink(missing_ok=True)


@contextmanager
def _holding(state: Path) -> Iterator[None]:
    lock = lock_folder(state, "")
    try:
        yield
    finally:
        os.close(lock)


def _reply(done: Done) -> Reply:
    return {"examples": [{"id": x.id, "label": x.label} for x in done.examples], "added": done.added}


def _pack(command: Command) -> dict[str, Any]:
    fields = dict(vars(command), kind=type(command).__name__)
    if isinstance(picture := fields.get("picture"), Picture):
        fields["picture"] = {"png": base64.b64encode(picture.png()).decode()}
    return fields


def _unpack(fields: dict[str, Any]) -> Command:
    if isinstance(picture := fields.get("picture"), dict):
        fields["picture"] = Picture.from_png(base64.b64decode(picture["png"]))
    return _KINDS[fields.pop("kind")](**fields)
