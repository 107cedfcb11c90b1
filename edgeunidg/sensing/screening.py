"""Which of a batch's pictures can be trusted and learnt from, going by the pictures themselves."""

from collections.abc import Sequence

import numpy as np

from edgeunidg.sensing.history import History
from edgeunidg.sensing.probation import Probation
from edgeunidg.teaching.teacher import Teacher
from edgeunidg.types import Floats, Pixels

_TAUGHT, _TAUGHT_BLANK = 0.7, 0.9  # the cosine to an example, from which such a picture is known


class Screening:
    def __init__(self, images: Sequence[Pixels], regions: Sequence[History], teacher: Teacher) -> None:
        """Each image has its region."""
        self._regions, self._teacher = regions, teacher
        self._looks = [region.look(image) for region, image in zip(regions, images, strict=True)]
        self._strangeness = [0.0] * len(images)
        self.cuts = [look.cut for look in self._looks]
        self.statuses: list[str] = []

    def gate(self, probation: Probation, features: Floats, *, shared: bool) -> list[bool]:
        """Regions that have `shared` an adapter are one stream to it, in which a still scene would seem to change."""
        self.judge(features)
        return [
            status != "blank" and probation.allows(strangeness, status == "unfamiliar") and (look.changed or not shared)
            for status, strangeness, look in zip(self.statuses, self._strangeness, self._looks, strict=True)
        ]

    def judge(self, features: Floats | None) -> None:
        """Fill `statuses`, unless the gate has."""
        if self.statuses:
            return
        teacher, closeness = self._teacher, np.zeros(len(self._looks), np.float32)
        if features is not None and teacher.memory:
            closeness = teacher.memory.closeness(teacher.directions(features))
        if features is not None and teacher.strangeness:
            self._strangeness = teacher.strangeness(features).tolist()
        for region, look, strangeness, close in zip(
            self._regions, self._looks, self._strangeness, closeness, strict=True
        ):
            if look.blank and close < _TAUGHT_BLANK:
                self.statuses.append("blank")
            else:
                strange = region.familiarity.is_strange(strangeness) and close < _TAUGHT
                self.statuses.append("unfamiliar" if strange else "ok")
