"""The routes that download the whole site, and restore it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from edgeunidg.config import Config
from edgeunidg.files import cannot_write
from edgeunidg.streams.web.routing import BYTES, gives, make_router
from edgeunidg.streams.web.server import allow_time
from edgeunidg.studio.backup import restoring, saving
from edgeunidg.studio.backup.archive import STATE, default_name
from edgeunidg.studio.routes.asking import Answer, Editable, Now, TheStudio

_LONGEST_S = 3600
_ZIP = "application/zip"
router = make_router("/api")
uploads = make_router("/api", takes=BYTES, most_bytes=20_000_000_000)


class Backup(Config):
    secrets: bool = False


@router.post("/backup", **gives(_ZIP))
def backup(asked: Backup, request: Request, editor: Editable, running: Now) -> Response:
    """The site file, the models, the examples, the state and the history, as a zip archive."""
    allow_time(request, _LONGEST_S)
    with ExitStack() as stack:
        file = stack.enter_context(_scratch_file())
        saving.back_up(editor.path, running.site, file, secrets=asked.secrets)
        headers = {
            "Content-Length": str(file.tell()),
            "Content-Disposition": f'attachment; filename="{default_name()}"',
        }
        stack.pop_all()
    return StreamingResponse(_chunks(file), headers=headers, media_type=_ZIP)


@uploads.post("/restore", openapi_extra={"requestBody": {"required": True, "content": {BYTES: {}}}})
async def restore(request: Request, editor: Editable, studio: TheStudio) -> Answer:
    """Put a backup in the place of the site."""
    allow_time(request, _LONGEST_S)
    try:
        with _scratch_file() as file:
            async for chunk in request.stream():
                await run_in_threadpool(file.write, chunk)
            state = studio.running.site.state or STATE
            done = await run_in_threadpool(restoring.restore, file, editor.path, state, studio.stopped)
    except OSError as error:
        raise cannot_write("the backup", error) from error
    return {"time": done.time, "missing": done.missing, "earlier": done.earlier and str(done.earlier)}


def _scratch_file() -> IO[bytes]:
    """On the site's disk, as a small box keeps /tmp in its memory."""
    try:
        return tempfile.TemporaryFile(dir=".")
    except OSError as error:
        raise cannot_write("the backup", error) from error


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(1 << 20):
            yield chunk
