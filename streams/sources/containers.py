"""Opening a camera's stream with FFmpeg."""

import os
from typing import Any

import av
from av.container import InputContainer

from edgeunidg.streams.sources.decoder import ANY_METADATA
from edgeunidg.streams.sources.trouble import Trouble


def open_container(source: Any, *, relayed: bool = False, **keywords: Any) -> InputContainer:
    """An address or a file object. What is `relayed` can come only over TCP."""
    options = {
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",
        "fpsprobesize": "0",
        "analyzeduration": "1000000",
    }
    for option in filter(None, os.environ.get("OPENCV_FFMPEG_CAPTURE_OPTIONS", "").split("|")):
        name, _, value = option.partition(";")
        options[name] = value
    if not isinstance(source, str):  # then FFmpeg makes no connection of its own, whatever a playlist names
        options |= {"protocol_whitelist": "none", "http_persistent": "0"}
    if relayed:
        options["rtsp_transport"] = "tcp"
    if options["rtsp_transport"] == "tcp":  # without a queue, FFmpeg does not look for gaps in the packets' numbers
        options.setdefault("reorder_queue_size", "2")
    return av.open(source, "r", options=options, **ANY_METADATA, **keywords)


def video_of(container: InputContainer, plan: dict[str, Any]) -> av.VideoStream:
    if not container.streams.video:
        raise Trouble("its stream has no video")
    stream = container.streams.video[0]
    if not stream.codec_context:
        raise Trouble("its video is in a codec that cannot be decoded. Set the camera to H.264, H.265 or MJPEG")
    if stream.codec_context.width * stream.codec_context.height > plan["max_pixels"]:
        raise Trouble(f"its frames are over {plan['max_pixels'] // 10**6} megapixels")
    return stream
