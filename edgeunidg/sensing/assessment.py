"""Whether a picture can be trusted and learnt from, going by the picture itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.live.lead import Features, was_read
from edgeunidg.backends.base import SourceFeatures
from edgeunidg.pictures.signature import Signature
from edgeunidg.sensing.familiarity import SiteStrangeness, strangeness_of, untaught_strangeness
from edgeunidg.sensing.history import History, Look
from edgeunidg.teaching.classifier_head import ClassifierHead
from edgeunidg.teaching.correction_head import CorrectionHead
from edgeunidg.teaching.head import Head
from edgeunidg.teaching.strangeness import Strangeness, is_away
from edgeunidg.types import Fault, Floats

_TAUGHT, _TAUGHT_BLANK = 0.5, 0.9  # the cosine to an example, from which such a picture is known
_GAP_CHECKS = 10


class Assessment(NamedTuple):
    status: str
    strangeness: float
    look: Look
    against: tuple[float, float]
    """The strangeness that counts against its label's confidence: its own, and the site's on the whole."""
    nearness: Floats
    """To each of the head's examples."""

    @property
    def is_scene(self) -> bool:
        return self.status in ("ok", "unfamiliar")


def strangeness_left(assessments: Sequence[Assessment], labels: NDArray[np.intp], head: Head | None) -> Floats:
    """Two rows: what counts against each picture's label, from the picture and from the site.

    Being like an example spares a picture, but only if the example has that label.
    """
    nearness = np.full(len(assessments), -np.inf, np.float32)
    if head:
        for row, (assessment, label) in enumerate(zip(assessments, labels, strict=True)):
            if len(assessment.nearness):
                nearness[row] = assessment.nearness.max(initial=-np.inf, where=head.examples.labels == label)
    return untaught_strangeness(np.array([x.against for x in assessments], np.float32).T, nearness)


class Assessor:
    """For one model at one site."""

    def __init__(self, source: SourceFeatures | None, *, always_cautious: bool) -> None:
        """Unless it is `always_cautious`, the model keeps its own confidence until it is taught."""
        self.strangeness = Strangeness(source) if source else None
        self._always_cautious, self._site = always_cautious, SiteStrangeness()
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
        looks = [region.look(signature) for region, signature in zip(regions, signatures, strict=True)]
        levels, likeness = np.zeros(len(regions), np.float32), np.zeros((len(regions), 0), np.float32)
        if features is not None and self.strangeness:
            levels = self._frozen_strangeness(self.strangeness, features)
        elif features is not None and isinstance(head, ClassifierHead):
            levels = strangeness_of(head.spread.residuals(features.frozen), head.fading(signatures))
        doubted = "blank" in faults or is_away(levels).any() or any(x.familiarity.strange for x in regions)
        if features is not None and head and (isinstance(head, CorrectionHead) or doubted):
            likeness = head.likeness(features.frozen, signatures)
        nearness = head.beyond_usual(likeness) if head else likeness
        untaught = untaught_strangeness(levels, nearness.max(1, initial=-np.inf))
        measured = self.strangeness is not None or isinstance(head, ClassifierHead)
        cautious = self._always_cautious or (measured and head is not None)
        assessments = []
        for row, (level, fault) in enumerate(zip(levels.tolist(), faults, strict=True)):
            nearest = likeness[row].max(initial=-np.inf)
            if fault and not (fault == "blank" and nearest >= _TAUGHT_BLANK):
                status = fault
            else:
                status = "unfamiliar" if regions[row].familiarity.is_strange(level) and nearest < _TAUGHT else "ok"
                if measured:  # a model without source statistics may be anywhere
                    self._site.add(float(untaught[row]))
            against = (level, self._site.mean) if cautious else (0.0, 0.0)
            assessments.append(Assessment(status, level, looks[row], against, nearness[row]))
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
