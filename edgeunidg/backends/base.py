"""What the runtime asks of a backend, in numpy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.live.lead import Features
from edgeunidg.pictures.resize import Resize
from edgeunidg.types import Floats, Pixels

Choose = Callable[[Features], Sequence[bool]]
"""From the images' features, which of them may be learnt from."""


class SourceFeatures(NamedTuple):
    """Of the source statistics: each class's mean unit feature, and the mean feature."""

    prototypes: Floats
    centre: Floats


class Outputs(NamedTuple):
    """For one batch. `frozen` is there if asked for, and the rest if a reference runs.

    `features` are the reference's, with a row of zeros for a picture that it has not read.
    """

    logits: Floats
    frozen: Floats | None
    shift: Floats | None
    features: Floats | None

    def rows(self, rows: slice | NDArray[np.intp]) -> "Outputs":
        return Outputs._make(None if column is None else column[rows] for column in self)

    @staticmethod
    def joined(parts: Sequence["Outputs"]) -> "Outputs":
        return Outputs._make(None if each[0] is None else np.concatenate(each) for each in zip(*parts, strict=True))


@dataclass(frozen=True)
class Progress:
    steps: int
    learnt: int
    """Frames that the steps were taken on."""
    seconds: float | None
    """What they took in this run, if that can be told from prediction's time."""
    busy: bool
    """Whether one is under way beside prediction."""

    def plus(self, other: "Progress", times: int = 1) -> "Progress":
        seconds = None if self.seconds is None else self.seconds + times * (other.seconds or 0)
        return Progress(self.steps + times * other.steps, self.learnt + times * other.learnt, seconds, self.busy)


class Backend(Protocol):
    """A model and its adaptation, ready to run."""

    classes: tuple[str, ...]
    """None, for an encoder without a head."""
    resize: Resize
    blocks: tuple[int, ...]
    """The widths of the parts that its features are made of."""
    source: SourceFeatures | None
    from_words: bool
    """Whether the model was trained on labels from descriptions."""
    trained_on: frozenset[str]
    """The ids of the examples that it was trained on."""
    batch_size: int
    """Where it is fastest. It takes any batch up to `MAX_BATCH_SIZE`."""
    per_frame: bool
    """Whether the labels are the same however the frames are batched."""
    adapts: bool
    chooses: bool
    """Whether `step` calls its `choose`. Otherwise it learns from every image."""
    skips_repeats: bool
    """Whether it adapts, and takes little time over a picture that it was given lately."""
    device: str
    reference: str
    """Both are descriptions, for people."""
    seconds: float
    """Spent predicting, with any learning that was done in line."""

    def step(self, images: Sequence[Pixels], choose: Choose | None = None, *, all_frozen: bool = False) -> Outputs:
        """Predict consecutive images at the model's size, and adapt.

        With `all_frozen` the reference reads every image, for `choose` and the outputs. No logit depends on that.
        """

    def learn(self) -> list[str]:
        """Learn from what `step` has gathered. Returns the reason for each rollback since the last call."""

    def predict(self, images: Sequence[Pixels]) -> Outputs:
        """`step`, without adapting."""

    def examine(self, images: Sequence[Pixels]) -> tuple[Floats, Floats]:
        """The frozen features and the logits of images from outside the stream. Nothing that is saved changes."""

    def open_reference(self) -> None:
        """From now on, give the frozen features even if the method has no use for them."""

    def progress(self) -> Progress: ...

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of what has been learnt, once any step under way has ended."""

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Frames that wait to be learnt from are dropped. Raises ValueError if it does not fit."""

    def close(self) -> None: ...
