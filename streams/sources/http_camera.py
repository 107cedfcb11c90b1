"""Reading a camera over HTTP: snapshots, MJPEG, or any other video.

A snapshot or a part of MJPEG is handed on as it came, to be decoded as a file is.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from typing import Any

import av
import httpx2
import numpy as np
from av.container import InputContainer

from edgeunidg.pictures.decoding import MAX_RECEIVED_BYTES
from edgeunidg.streams.sources import network
from edgeunidg.streams.sources.containers import open_container, video_of
from edgeunidg.streams.sources.http_client import Body, Client
from edgeunidg.streams.sources.trouble import Trouble

Found = dict[str, Any]

_BUFFERED = 4
"""An ESP32 takes a picture as soon as it has room for one, and hands out the oldest of up to this many."""
_FRESH_S = 1.0  # how long such a picture may have waited there
_PAUSE_S = 0.2  # between two snapshots that are used


def read(url: str, plan: dict[str, Any], wait_until_wanted: Callable[[], bool]) -> Generator[Found, None, None]:
    """One visit. An address that answers with one picture is asked for another whenever one is wanted."""
    with closing(Client(url, plan["fingerprint"], plan["open_seconds"])) as client:
        pauses = deque([math.inf] * _BUFFERED, maxlen=_BUFFERED)  # before each of the last requests
        snapshot = yield from _answer(client, plan)
        while snapshot:
            while sum(pauses) > _FRESH_S:
                yield {"busy": True}
                pauses.append(0.0)
                try:
                    snapshot = (yield from _answer(client, plan)) or snapshot
                except (Trouble, httpx2.TransportError):  # one that cannot answer so often has no pictures waiting
                    break
            yield snapshot
            answered = time.monotonic()
            time.sleep(_PAUSE_S)
            if not wait_until_wanted():
                return
            pauses.append(time.monotonic() - answered)
            snapshot = yield from _answer(client, plan)


def _answer(client: Client, plan: dict[str, Any]) -> Generator[Found, None, Found | None]:
    """Yields the frames of a stream, or returns a snapshot."""
    with closing(client.get()) as body:
        if body.kind.startswith("image/"):
            return {"taken": time.monotonic()} | _encoded(_whole(body), fps=0.0)
        try:
            container = open_container(body, io_open=client.open_segment)
        except (av.InvalidDataError, av.EOFError) as error:
            if body.kind.startswith("text/html"):
                raise Trouble("its address gives a web page. Give that of the camera's stream or snapshot") from error
            raise Trouble("its address gives neither a picture nor a video in a known format") from error
        with container:
            if video_of(container, plan).codec_context.name in ("mjpeg", "png"):
                return (yield from pictures(container))
            yield from network.frames(container, plan, from_a_file=body.is_a_file)
    return None


def pictures(container: InputContainer) -> Generator[Found, None, Found | None]:
    """Those of MJPEG, but for the first, which may have waited. If it ends with those, it returns the last of them."""
    stream, opened, held = container.streams.video[0], time.monotonic(), None
    for number, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
        held = _encoded(bytes(packet), fps=float(stream.average_rate or stream.guessed_rate or 0))
        if number >= _BUFFERED or time.monotonic() - opened > _FRESH_S:
            yield held
            held = None
    return held


def _encoded(content: bytes, fps: float) -> Found:
    rgb = partial(np.frombuffer, content, np.uint8)
    return {"fps": fps, "segmented": False, "damaged": False, "encoded": True, "rgb": rgb}


def _whole(body: Body) -> bytes:
    content = bytearray()
    while part := body.read(1 << 20):
        content += part
        if len(content) > MAX_RECEIVED_BYTES:
            raise Trouble(f"its snapshot is over {MAX_RECEIVED_BYTES // 10**6} MB")
    return bytes(content)
