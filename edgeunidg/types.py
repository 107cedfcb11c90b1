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
    shift: float | None = None
    """How unlike the source the stream looks, from 0 to 1. None if the method runs no reference."""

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
            "shift": None if self.shift is None else round(self.shift, 4),
        }
        if self.frozen_label is not None:
            record["frozen_label"] = self.frozen_label
        return record


@dataclass(frozen=True)
class Event:
    """Something that happened to a stream, after the frame that it names."""

    kind: str
    detail: str
    frame: int
    time: float
    source: str

    def record(self) -> dict[str, Any]:
        """The event as it is written to JSONL. It has no `label`."""
        where = {"frame": self.frame, "time": round(self.time, 4), "source": self.source}
        return {"event": self.kind, "detail": self.detail, **where}
