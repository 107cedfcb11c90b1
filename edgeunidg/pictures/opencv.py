"""Importing OpenCV, quietly, and with a cure if it is not there."""

import os
from typing import Any

from edgeunidg.errors import UserError, first_line


def opencv() -> Any:
    # Its own messages would repeat ours, less clearly. Set these variables to see them.
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    try:
        import cv2
    except ImportError as error:
        raise UserError(
            f"OpenCV does not load: {first_line(error)}. On a server, run `apt install libgl1 libglib2.0-0`; "
            "on a Jetson, make the environment with --system-site-packages."
        ) from error
    return cv2
