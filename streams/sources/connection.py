"""One visit to a camera that FFmpeg reads, in the process of `grabber.py`."""

import logging
from collections.abc import Callable, Generator
from typing import Any

import av
import av.logging
import httpx2

from edgeunidg.streams.sources import http_camera, network, pi_camera
from edgeunidg.streams.sources.containers import open_container, video_of
from edgeunidg.streams.sources.rtsp_relay import offers_sha, relayed
from edgeunidg.streams.sources.trouble import Trouble

Visit = Generator[dict[str, Any], None, None]


def visit(url: str, plan: dict[str, Any], wait_until_wanted: Callable[[], bool]) -> Visit:
    """As `grabber.py` describes it. It searches what is logged here for the cause of a library's failure."""
    logging.basicConfig()
    av.logging.set_level(av.logging.WARNING)  # RTP's losses are only warnings
    av.logging.set_skip_repeated(False)
    try:
        if url.startswith("http"):
            yield from http_camera.read(url, plan, wait_until_wanted)
        elif url.startswith("rtsp"):
            yield from _rtsp(url, plan)
        else:
            number = int(url.removeprefix("csi://"))
            with pi_camera.filming(number) as film, open_container(film, format="mjpeg") as container:
                yield from http_camera.pictures(container)
    except Trouble as trouble:
        yield {"trouble": str(trouble), "refused": trouble.refused, "fingerprint": trouble.fingerprint}
    except httpx2.RemoteProtocolError:
        yield {"trouble": "it does not speak HTTP at that port, or hangs up"}
    except (av.FFmpegError, OSError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        logging.error(getattr(error, "strerror", None) or error)


def _rtsp(url: str, plan: dict[str, Any]) -> Visit:
    """FFmpeg talks to the camera itself where it can, as it knows the most of their quirks, and UDP too."""
    seconds = plan["open_seconds"]
    if url.startswith("rtsp:") and not offers_sha(url, seconds):
        return (yield from _frames(url, plan, relayed=False))
    with relayed(url, plan["fingerprint"], seconds) as address:
        yield from _frames(address, plan, relayed=True)


def _frames(url: str, plan: dict[str, Any], *, relayed: bool) -> Visit:
    with open_container(url, relayed=relayed, timeout=plan["open_seconds"]) as container:
        video_of(container, plan)
        yield from network.frames(container, plan)
