"""What may be typed into the page as a source."""

import os
import re
from pathlib import Path

from edgeunidg.addresses import Address
from edgeunidg.data.folders import VIDEO_SUFFIXES
from edgeunidg.errors import UserError
from edgeunidg.secret import Secret, revealed
from edgeunidg.streams.sources.camera_plan import plan_camera

_LOCAL = re.compile(r"camera|[0-9]{1,4}|/dev/video[0-9]+|/dev/v4l/by-(id|path)/[\w:.-]+|csi://[0-9]+")


def check_source(address: Secret, password: Secret | None) -> None:
    """A camera or a video file. A GStreamer pipeline can run almost anything, so only the site file can give one."""
    source = revealed(address)
    if re.search(r"\s!\s", source) or not source.isprintable():
        raise UserError("A GStreamer pipeline cannot be given here. Write it into the site file yourself.")
    if _LOCAL.fullmatch(source) or re.match(r"[a-zA-Z]\w+://", source):
        plan_camera(address, password)
    elif Path(source).suffix.lower() not in VIDEO_SUFFIXES:
        raise UserError(
            "That is neither a camera nor a video. Give an address that starts with rtsp:// or http://, "
            "the word camera for a USB one, or the path of a video such as clip.mp4."
        )
    elif not os.path.isfile(os.path.expanduser(source)):  # noqa: PTH111, PTH113 (Path's raise for odd names)
        raise UserError(f"There is no file {address} on the machine that this page comes from. Check its path.")


def same_server(one: Secret, other: Secret) -> bool:
    """Whether they differ at most in their logins and paths."""
    parts = Address.parse(one), Address.parse(other)
    return len({(x.scheme, re.split(r"[/?]", x.place)[0].lower()) for x in parts}) == 1
