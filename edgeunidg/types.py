"""What flows through a stream."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, [height, width, 3]."""


@dataclass(frozen=True, eq=False)
class Frame:
    """One picture from a source. It has no label, so adaptation cannot see one."""

    image: Pixels = field(repr=False)
    index: int
    time: float
    """Seconds into a video, or since the Unix epoch for a camera. Still images are one second apart."""
    source: str


@dataclass(frozen=True)
class Prediction:
    """What the model made of one frame."""

    frame: Frame
    label: str
    confidence: float
    top_k: tuple[tuple[str, float], ...]
    latency_ms: float
    frozen_label: str | None = None
    """The frozen model's label, if the stream was asked to compare."""

    def record(self) -> dict[str, Any]:
        """The prediction as it is written to JSONL."""
        record = {
            "frame": self.frame.index,
            "time": round(self.frame.time, 4),
            "source": self.frame.source,
            "label": self.label,
            "confidence": round(self.confidence, 4),
            "top_k": [{"label": label, "confidence": round(p, 4)} for label, p in self.top_k],
            "latency_ms": round(self.latency_ms, 2),
        }
        if self.frozen_label is not None:
            record["frozen_label"] = self.frozen_label
        return record
