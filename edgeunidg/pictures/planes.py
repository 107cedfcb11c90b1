"""A decoded picture's values, where FFmpeg has put them."""

from typing import Any

import av
import numpy as np
from numpy.typing import NDArray


def planes_of(frame: av.VideoFrame) -> list[NDArray[Any]]:
    """Views, without what pads each row. The first is the brightness."""
    kind = np.uint8 if frame.format.components[0].bits <= 8 else np.uint16
    return [np.frombuffer(memoryview(x), kind).reshape(x.height, -1)[:, : x.width] for x in frame.planes]
