"""`bench counts`: how many of a video's regions are in a class, from a few labels and no model.

The labels are drawn at random from the video, as many of each class. It then runs as a stream with the default
settings. A frame that gave a label is not scored.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import fmean

from edgeunidg.bench.sites.from_nothing import trust
from edgeunidg.bench.sites.recordings import Crops, Recording
from edgeunidg.bench.tables import Table, grouped, mean_of_known
from edgeunidg.config import RegionConfig, StreamConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.wiring import Group, open_feed
from edgeunidg.sensing.values import Count
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.teaching.commands import Teach
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Origin, Prediction, Scene

_ROWS = {
    "error": "The count is off by",
    "ok": "Counts that are ok, %",
    "ok_error": "Those are off by",
    "labels_ok": "Labels that are ok, %",
    "labels_right": "Right among those, %",
    "unknown": "States that are unknown, %",
}


@dataclass(frozen=True)
class Score:
    """Means over one draw's frames."""

    site: str
    error: float
    ok: float
    ok_error: float | None
    labels_ok: float
    labels_right: float | None
    unknown: float


class Site:
    def __init__(self, recording: Recording, crops: Crops, counted: str, backbone: str | None) -> None:
        self._recording, self._crops, self._counted, self._backbone = recording, crops, counted, backbone
        self._moments = recording.load((), crops, None, 0)
        self._classes = sorted({label for moment in self._moments for _, label in moment if label})
        if counted not in self._classes:
            raise UserError(f"{recording.name} has no class {counted!r}.{suggest(counted, self._classes)}")

    def run(self, labels: int, seed: int) -> Score:
        lessons, taught = self._draw(labels, seed)
        errors, oks, labelled = list[float](), list[bool](), list[tuple[Prediction, str]]()
        count = Count(self._counted)
        for frame, predictions in enumerate(self._play(lessons, seed)):
            known = [(p, label) for p, (_, label) in zip(predictions, self._moments[frame], strict=True) if label]
            if known and frame not in taught:
                value = count([p for p, _ in known])
                errors.append(abs((value.value or 0) - sum(label == self._counted for _, label in known)))
                oks.append(value.status == "ok")
                labelled += known
        if not errors:
            raise UserError(f"Each frame of {self._recording.name} gave a label. Give a longer video, or fewer labels.")
        ok_error = mean_of_known(error for error, ok in zip(errors, oks, strict=True) if ok)
        labels_ok, labels_right, _ = trust([p for p, _ in labelled], [label for _, label in labelled])
        unknown = 100 * fmean(p.state is None for p, _ in labelled)
        return Score(self._recording.name, fmean(errors), 100 * fmean(oks), ok_error, labels_ok, labels_right, unknown)

    def _draw(self, labels: int, seed: int) -> tuple[list[Teach], set[int]]:
        """The lessons, and the frames that they are from."""
        rng, lessons, frames = random.Random(seed), [], set()
        for name in self._classes:
            own = [(n, image) for n, moment in enumerate(self._moments) for image, label in moment if label == name]
            for frame, image in rng.sample(own, min(len(own), max(1, labels // len(self._classes)))):
                lessons.append(Teach(Picture(image, Origin(0)), name, "simulation"))
                frames.add(frame)
        return lessons, frames

    def _play(self, lessons: Sequence[Teach], seed: int) -> Iterator[Sequence[Prediction]]:
        config = StreamConfig.of({"classes": self._classes, "backbone": self._backbone, "device": "cpu", "seed": seed})
        regions = {name: RegionConfig(crop=box).under(config) for name, box in self._crops.items()}
        with closing(open_source(self._recording.data, config)) as source:
            group = Group(make_loader(None, config), config, regions)
            with closing(open_feed(None, source, config, [group], compare=False)) as feed:
                feed.runners[0].learner.do(*lessons)
                yield from (item.predictions for item in feed if isinstance(item, Scene))


def table(scores: Sequence[Score]) -> Table:
    sites, rows = grouped(scores, lambda x: x.site), []
    for measure, title in _ROWS.items():
        cells = []
        for own in sites.values():
            known = [x for score in own if (x := getattr(score, measure)) is not None]
            cells.append(f"{fmean(known):.2f} ({min(known):.2f} to {max(known):.2f})" if known else "")
        rows.append([title, *cells])
    return Table("Counts", "The mean over the draws, with the lowest and the highest.", ["", *sites], rows)
