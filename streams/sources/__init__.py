"""Where frames come from: cameras, videos, stills and arrays."""

from contextlib import suppress

from edgeunidg.errors import UserError
from edgeunidg.pictures.opencv import opencv

# Their wheels both carry libxcb, and OpenCV hangs when it opens a window if PyAV's was loaded first.
with suppress(UserError):  # whoever needs OpenCV says so
    opencv()
