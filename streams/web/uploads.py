"""A file that comes in parts, as a proxy limits the size of a request. nginx's limit is 1 MB unless it is changed.

Each part is a request to the file's route, with the headers `Upload-Id`, `Upload-Offset` and `Upload-Length`.
"""

import asyncio
from collections.abc import AsyncIterator
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from fastapi.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException

_IN_MEMORY_BYTES = 25_000_000  # more goes to the site's disk, as a small box keeps /tmp in its memory
_MOST_WAITING, _PATIENCE_S = 4, 120


class Part(NamedTuple):
    id: str
    offset: int
    length: int
    """Of the whole file."""

    @classmethod
    def of(cls, headers: Headers) -> "Part | None":
        if "Upload-Id" not in headers:
            return None
        numbers = [headers.get(name, "") for name in ("Upload-Offset", "Upload-Length")]
        if not all(text.isdecimal() and len(text) < 20 for text in numbers):
            raise HTTPException(400, "With Upload-Id, send Upload-Offset and Upload-Length, both in bytes.")
        return cls(headers["Upload-Id"], *map(int, numbers))


class Unfinished(HTTPException):
    """The part has been kept, and the route waits for the rest."""

    def __init__(self, received: int) -> None:
        super().__init__(202)
        self.received = received


class Uploads:
    """The files that wait for their next part. Only the server's loop uses it."""

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[IO[bytes], asyncio.TimerHandle]] = {}

    async def whole(self, part: Part, content: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """All of the file, if this is its last part. Otherwise it raises `Unfinished`."""
        file = self._take(part.id) or SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=".")  # noqa: SIM115
        try:
            if file.tell() != part.offset:
                raise HTTPException(409, "An earlier part of this file is missing. Send the file again.")
            async for chunk in content:
                if file.tell() + len(chunk) > part.length:
                    raise HTTPException(400, "The file is longer than its Upload-Length.")
                await run_in_threadpool(file.write, chunk)
        except BaseException:
            file.close()
            raise
        if file.tell() < part.length:
            self._keep(part.id, file)
            raise Unfinished(file.tell())
        with file:
            file.seek(0)
            while chunk := await run_in_threadpool(file.read, 1 << 20):
                yield chunk

    def _keep(self, id: str, file: IO[bytes]) -> None:
        self._drop(id)
        if len(self._waiting) >= _MOST_WAITING:
            self._drop(next(iter(self._waiting)))
        self._waiting[id] = file, asyncio.get_running_loop().call_later(_PATIENCE_S, self._drop, id)

    def _take(self, id: str) -> IO[bytes] | None:
        if id not in self._waiting:
            return None
        file, timer = self._waiting.pop(id)
        timer.cancel()
        return file

    def _drop(self, id: str) -> None:
        if file := self._take(id):
            file.close()
