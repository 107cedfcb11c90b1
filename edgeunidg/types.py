"""What flows through a stream."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, [height, width, 3]."""
Floats = NDArray[np.float32]
Labels = NDArray[np.int64]
"""The column of each picture's class."""
Box = tuple[float, float, float, float]
"""Left, top, width and height."""
Place = tuple[str | None, str | None]
"""A camera and a region. Those of a single source have no names."""
NOT_FINITE = "the adapted model gave values that are not finite"
"""The reason for a rollback."""
STATUSES = ("ok", "unsure", "unfamiliar", "blank", "stuck", "damaged", "view-lost", "not-finite", "untaught")
Fault = str | None
"""The status of a picture that is not the scene, such as `stuck`. Such a picture is never learnt from."""
BY_MODEL = "model:"
"""How `Origin.who` starts for a teacher model."""
WORDS = "words "
"""How the name of a teacher starts that went by a description. The description follows."""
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
    """Empty while the status is `untaught`."""
    confidence: float
    """The chance that the label is right."""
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
    state: str | None = None
    """The last label that was `ok`. It is None, for unknown, once doubt has lasted."""
    since: float | None = None
    """When the state became what it is, on the frames' clock."""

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
            "state": self.state,
            "since": None if self.since is None else round(self.since, 4),
            "top_k": [{"label": label, "confidence": round(p, 4)} for label, p in self.top_k],
            "latency_ms": round(self.latency_ms, 2),
            "shift": None if self.shift is None else round(self.shift, 4),
        }
        if self.frozen_label is not None:
            record["frozen_label"] = self.frozen_label
        return record


@dataclass(frozen=True)
class Value:
    """What several regions of one frame give together: a count, or a meter's number."""

    name: str
    value: float | None
    """The best guess, if there is one."""
    status: str
    frame: Frame
    """Without its picture."""
    camera: str | None = None
    state: float | None = None
    since: float | None = None
    """These two are held as a region's are."""
    unknown: int = 0
    """How many of its regions have no state."""
    unit: str | None = None
    detail: str | None = None
    """Why a rising meter has fallen, on the one frame on which it does."""

    def record(self) -> dict[str, Any]:
        """The value as it is written to JSONL. It has no `label`."""
        return {
            "name": self.name,
            "value": self.value,
            "status": self.status,
            "frame": self.frame.index,
            "time": round(self.frame.time, 4),
            "source": self.frame.source,
            "camera": self.camera,
            "state": self.state,
            "since": None if self.since is None else round(self.since, 4),
            "unknown": self.unknown,
            "unit": self.unit,
            "detail": self.detail,
        }


@dataclass(frozen=True)
class Event:
    """Something that happened to a stream, after the frame that it names."""

    kind: str
    detail: str
    frame: int
    time: float
    source: str
    camera: str | None = None
    region: str | None = None
    status: str | None = None
    """A `status` event has these two: whose status has changed, and to what."""
    state: str | None = None
    """That of a `state` event's region from now on, or None for unknown."""
    name: str | None = None
    """Of the value, if a `state` event is about one and not about a region."""

    @staticmethod
    def of_state(state: str | None, frame: Frame, place: Place) -> "Event":
        detail = "the state is unknown" if state is None else f"the state is {state!r}"
        return Event("state", detail, frame.index, frame.time, frame.source, *place, state=state)

    def record(self) -> dict[str, Any]:
        """The event as it is written to JSONL. It has no `label`."""
        where = {"frame": self.frame, "time": round(self.time, 4), "source": self.source, "camera": self.camera}
        record = {"event": self.kind, "detail": self.detail, **where, "region": self.region, "status": self.status}
        return record | (
            {"state": self.state, "since": where["time"], "name": self.name} if self.kind == "state" else {}
        )


@dataclass(frozen=True)
class Origin:
    """Where a picture came from. What is not known is None."""

    time: float
    """When it was seen, in seconds since the Unix epoch."""
    source: str | None = None
    frame: int | None = None
    camera: str | None = None
    region: str | None = None
    predicted: str | None = None
    """The label that it got then."""
    audit: bool = False
    """Whether it was drawn at random, to measure the accuracy."""
    who: str | None = None
    taught: float | None = None
    """Who gave it its label, and when."""
    frozen: str | None = None
    """The label that the frozen model gave it then."""
    model_label: str | None = None
    """The label that a teacher model gave it, whether or not a person has since changed that."""

    @property
    def by_words(self) -> bool:
        """Whether it was last labelled by a teacher that went by a description."""
        return (self.who or "").startswith(BY_MODEL + WORDS)


@dataclass(frozen=True, eq=False)
class Question:
    """A picture that is worth a label."""

    id: str
    image: Pixels = field(repr=False)
    origin: Origin


@dataclass(frozen=True)
class Example:
    """A picture that has been given a label."""

    id: str
    label: str
    path: Path
    origin: Origin

    @property
    def by_model(self) -> bool:
        """Whether its label is a teacher model's, which no person has confirmed or changed."""
        return self.label == self.origin.model_label and (self.origin.who or "").startswith(BY_MODEL)

    @property
    def by_words(self) -> bool:
        """Whether that teacher went by a description."""
        return self.by_model and self.origin.by_words


@dataclass(frozen=True)
class Accuracy:
    """The share of the audits that were labelled rightly, with its 95% interval."""

    value: float
    low: float
    high: float
    audits: int


@dataclass(frozen=True)
class Retrained:
    """How a retraining ended."""

    accepted: bool
    version: int
    """The one that is now current. The model as it was given is 0."""
    examples: int
    tested: int
    before: int
    after: int
    """Of the `tested` examples, those that were right without retraining and with it. None was trained on."""
    detail: str


@dataclass(frozen=True)
class Scene:
    """One frame of a camera, with the prediction for each of its regions. This is what sinks are given."""

    camera: str | None
    frame: Frame
    predictions: tuple[Prediction, ...]
    boxes: dict[str | None, Box] = field(default_factory=dict)
    """Of the named regions, as shares of the frame."""
    values: tuple[Value, ...] = ()

    def without_pictures(self) -> "Scene":
        frame = replace(self.frame, image=NO_PICTURE)
        return replace(self, frame=frame, predictions=tuple(replace(p, frame=frame) for p in self.predictions))


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The figures of one camera's run."""

    frames: int = 0
    seconds: float = 0.0
    fps: float = 0.0
    latency_p50_ms: float = 0.0
    latency_p99_ms: float = 0.0
    """Both over the last 10,000 frames."""
    steps: int = 0
    learnt: int = 0
    """Frames that the steps were taken on."""
    learn_seconds: float | None = None
    """None for a method whose learning cannot be told from its prediction."""
    dropped: int = 0
    skipped: int = 0
    rollbacks: int = 0
    shift: float | None = None
    peak_shift: float | None = None
    outages: int = 0
    resumed_steps: int = 0
    """Those of the saved state that it started from. `steps` and `learnt` are this run's."""
    frozen: bool = False
    examples: int = 0
    questions: int = 0
    accuracy: Accuracy | None = None
    version: int = 0
    """Of the model. Where regions have several models, the highest."""
    undone: int = 0
    """Steps on unfamiliar pictures that this run has undone. `steps` and `resumed_steps` still count them."""
