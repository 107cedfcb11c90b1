"""Opening a network camera's stream with FFmpeg, in the process of `grabber.py`."""

import os
import ssl
from typing import Any

import av
from av.container import InputContainer

from edgeunidg.streams.sources.decoder import ANY_METADATA


def connect(url: str, plan: dict[str, Any]) -> InputContainer:
    return av.open(url, options=_options(), timeout=plan["open_seconds"], **ANY_METADATA)


def _options() -> dict[str, str]:
    options = {
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "fpsprobesize": "0",
        "analyzeduration": "1000000",
        "tls_verify": "1",
    }
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    for option in filter(None, os.environ.get("OPENCV_FFMPEG_CAPTURE_OPTIONS", "").split("|")):
        name, _, value = option.partition(";")
        options[name] = value
    if options["rtsp_transport"] == "tcp":  # without a queue, FFmpeg does not look for gaps in the packets' numbers
        options.setdefault("reorder_queue_size", "2")
    return options
