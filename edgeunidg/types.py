"""What flows through a stream."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, [height, width, 3]."""
Box = tuple[float, float, float, float]
"""Left, top, width and height."""
Place = tuple[str | None, str | None]
"""A camera and a region. Those of a single source have no names."""
NOT_FINITE = "the adapted model gave values that are not finite"
"""The reason for a rollback."""
NO_PICTURE: Pixels = np.zeros((0, 0, 3), np.uint8)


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
    """What the model made of one frame, or of one region of it."""

    frame: Frame
    label: str
    confidence: float
    top_k: tuple[tuple[str, float], ...]
    latency_ms: float
    frozen_label: str | None = None
    """The frozen model's label, if it was asked to compare."""
    shift: float | None = None
    """How unlike the source the stream looks, from 0 to 1. None if the method runs no reference."""
    camera: str | None = None
    region: str | None = None
    """Both as the site file names them."""
    status: str = "ok"
    """`ok`, or why the label should not be trusted."""

    def record(self) -> dict[str, Any]:
        """The prediction as it is written to JSONL."""
        record = {
            "frame": self.frame.index,
            "time": round(self.frame.time, 4),
            "source": self.frame.source,
            "camera": self.camera,
            "region": self.region,
            "label": self.label,
            "confidence": round(self.confidence, 4),
            "status": self.status,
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
    camera: str | None = None

    def record(self) -> dict[str, Any]:
        """The event as it is written to JSONL. It has no `label`."""
        where = {"frame": self.frame, "time": round(self.time, 4), "source": self.source, "camera": self.camera}
        return {"event": self.kind, "detail": self.detail, **where}


@dataclass(frozen=True)
class Scene:
    """One frame of a camera, with the prediction for each of its regions. This is what sinks are given."""

    camera: str | None
    frame: Frame
    predictions: tuple[Prediction, ...]
    boxes: dict[str | None, Box] = field(default_factory=dict)
    """Of the named regions, as shares of the frame."""

    def without_pictures(self) -> "Scene":
        frame = replace(self.frame, image=NO_PICTURE)
        return replace(self, frame=frame, predictions=tuple(replace(p, frame=frame) for p in self.predictions))


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The figures of one camera's run."""

    frames: int
    seconds: float
    fps: float
    latency_p50_ms: float
    latency_p99_ms: float
    """Both over the last 10,000 frames."""
    steps: int
    learnt: int
    """Frames that the steps were taken on."""
    learn_seconds: float | None
    """None for a method whose learning cannot be told from its prediction."""
    dropped: int
    skipped: int
    rollbacks: int
    shift: float | None
    peak_shift: float | None
    outages: int = 0
    resumed_steps: int = 0
    """Those of the saved state that it started from. `steps` and `learnt` are this run's."""
    frozen: bool = False
