"""Whether a picture can be trusted and learnt from, going by the picture itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeunidg.adaptation.live.lead import Features, was_read
from edgeunidg.backends.base import SourceFeatures
from edgeunidg.pictures.signature import Signature
from edgeunidg.sensing.familiarity import SiteCaution, Strangeness, caution, strangeness_of, untaught_strangeness
from edgeunidg.sensing.history import History, Look
from edgeunidg.teaching.head import Head
from edgeunidg.types import Fault, Floats

_TAUGHT, _TAUGHT_BLANK = 0.5, 0.9  # the cosine to an example, from which such a picture is known
_GAP_CHECKS = 10


class Assessment(NamedTuple):
    status: str
    strangeness: float
    caution: float
    look: Look
    away: bool = False
    """Whether the site's pictures are, on the whole, unlike those that the model or the head knows."""

    @property
    def is_scene(self) -> bool:
        return self.status in ("ok", "unfamiliar")


class Assessor:
    """For one model at one site."""

    def __init__(self, source: SourceFeatures | None, *, always_cautious: bool) -> None:
        """Unless it is `always_cautious`, the model keeps its own confidence until it is taught."""
        self.strangeness = Strangeness(source) if source else None
        self._always_cautious, self._site_caution = always_cautious, SiteCaution()
        self._gap, self._checks = 0.0, 0

    def __call__(
        self,
        regions: Sequence[History],
        signatures: Signature,
        faults: Sequence[Fault],
        features: Features | None,
        head: Head | None,
    ) -> list[Assessment]:
        """Consecutive pictures, each with its region. The `features` are there if a reference runs."""
        levels, likeness = np.zeros(len(regions), np.float32), np.full(len(regions), -np.inf, np.float32)
        looks = [region.look(signature) for region, signature in zip(regions, signatures, strict=True)]
        measured = self.strangeness is not None or bool(head and head.spread)
        if features is not None and self.strangeness:
            levels = self._frozen_strangeness(self.strangeness, features)
        elif features is not None and head and head.spread:
            levels = strangeness_of(head.spread.residuals(features.frozen))
        doubted = "blank" in faults or (caution(levels) < 1).any() or any(x.familiarity.strange for x in regions)
        if features is not None and head and (head.corrects or doubted):
            likeness = head.likeness(features.frozen, signatures).max(1)
        nearness = head.beyond_usual(likeness) if head else likeness
        untaught = untaught_strangeness(levels, nearness) if head or self._always_cautious else np.zeros_like(levels)
        assessments = []
        for row, (level, share) in enumerate(zip(levels.tolist(), caution(untaught).tolist(), strict=True)):
            if (fault := faults[row]) and not (fault == "blank" and likeness[row] >= _TAUGHT_BLANK):
                assessments.append(Assessment(fault, level, share, looks[row]))
                continue
            strange = regions[row].familiarity.is_strange(level) and likeness[row] < _TAUGHT
            site_share, away = self._site_caution(float(untaught[row]), float(nearness[row]))
            if self._always_cautious and not measured:  # a model without source statistics may be anywhere
                away = bool(likeness[row] < _TAUGHT)
            status = "unfamiliar" if strange else "ok"
            assessments.append(Assessment(status, level, share * site_share, looks[row], away))
        return assessments

    def _frozen_strangeness(self, strangeness: Strangeness, features: Features) -> Floats:
        """Adaptation makes anything look more familiar.

        So a picture that the reference has not read gets the adapted features' level, plus the gap at the last checks.
        """
        frozen, adapted = map(strangeness, features)
        for row, (by_frozen, by_adapted) in enumerate(zip(*map(was_read, features), strict=True)):
            if not by_frozen:
                frozen[row] = adapted[row] + self._gap
            elif by_adapted:
                self._checks = min(self._checks + 1, _GAP_CHECKS)
                self._gap += float(frozen[row] - adapted[row] - self._gap) / self._checks
        return frozen
