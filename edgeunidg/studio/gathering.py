"""Varied pictures of the regions that have no model yet, for a person to label."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeunidg.pictures.signature import Look, differences, groups, look
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.teaching.pictures import Picture, kept
from edgeunidg.teaching.question_folder import QuestionFolder
from edgeunidg.types import Event, Origin, Scene

_MOST, _MOST_BYTES = 160, 48_000_000
_NEW, _QUITE_NEW = 12, 60  # grey levels
_COPIES, _COPY_S = 6, 2.0  # a still scene must give enough to train on
_EVERY_S = 0.4


@dataclass(frozen=True, eq=False)
class _Kept:
    picture: Picture
    look: Look
    novelty: int


class Gatherer(Sink):
    """When it is full, the picture that was least new makes room. They are saved as the model's questions."""

    slow = False

    def __init__(
        self, camera: str | None, crops: Mapping[str | None, Crop], state: Path, labelled: Callable[[], Mapping]
    ) -> None:
        """`labelled` gives the examples by id."""
        self._camera, self._crops, self._labelled, self._folder = camera, crops, labelled, QuestionFolder(state)
        self._kept, self._closed = list[_Kept](), False
        self._due_at, self._kept_at = 0.0, dict[str | None, float]()
        for picture in sorted(self._folder.read(), key=lambda picture: picture.origin.time):
            self._keep(picture, small := look(picture.image), self._apart(small))

    def wants(self, item: Scene | Event) -> bool:
        return isinstance(item, Scene) and item.camera == self._camera and time.monotonic() >= self._due_at

    def write(self, item: Scene | Event) -> None:
        assert isinstance(item, Scene)
        now, frame = time.monotonic(), item.frame
        for region, crop in self._crops.items():
            apart = self._apart(small := look(image := crop(frame.image)))
            copies = (apart < _NEW).sum()
            if not copies or (copies < _COPIES and now - self._kept_at.get(region, 0.0) > _COPY_S):
                self._kept_at[region] = now
                origin = Origin(time.time(), frame.source, frame.index, self._camera, region)
                self._keep(Picture(kept(image), origin), small, apart)
        self._due_at = now + max(_EVERY_S, 10 * (time.monotonic() - now))
        self._folder.keep(self.waiting)

    def waiting(self) -> list[Picture]:
        return [x.picture for x in self._unlabelled()]

    def grouped(self) -> list[list[Picture]]:
        waiting = self._unlabelled()
        return [[waiting[index].picture for index in group] for group in groups([x.look for x in waiting])]

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._folder.close(self.waiting())

    def _unlabelled(self) -> list[_Kept]:
        labelled = self._labelled()
        return list({x.picture.id: x for x in self._kept if x.picture.id not in labelled}.values())

    def _apart(self, small: Look) -> np.ndarray:
        return differences(small, [x.look for x in self._kept])

    def _keep(self, picture: Picture, small: Look, apart: np.ndarray) -> None:
        pool = [*self._kept, _Kept(picture, small, int(apart.min(initial=_QUITE_NEW)))]
        while len(pool) > _MOST or sum(x.picture.image.nbytes for x in pool) > _MOST_BYTES:
            labelled = self._labelled()
            pool.remove(min(pool, key=lambda x: (x.picture.id not in labelled, x.novelty)))
        self._kept = pool
