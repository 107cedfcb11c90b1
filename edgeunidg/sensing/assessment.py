"""Whether a picture can be trusted and learnt from, going by the picture itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgeunidg.pictures.signature import Signature
from edgeunidg.sensing.familiarity import Strangeness, caution
from edgeunidg.sensing.history import History, Look
from edgeunidg.teaching.head import Head
from edgeunidg.types import Fault, Floats

_TAUGHT, _TAUGHT_BLANK = 0.5, 0.9  # the cosine to an example, from which such a picture is known


class Assessment(NamedTuple):
    status: str
    strangeness: float
    caution: float
    look: Look

    @property
    def is_scene(self) -> bool:
        return self.status in ("ok", "unfamiliar")


def assess(
    regions: Sequence[History],
    signatures: Signature,
    faults: Sequence[Fault],
    features: Floats | None,
    strangeness: Strangeness | None,
    head: Head | None,
) -> list[Assessment]:
    """Consecutive pictures, each with its region. The frozen `features` are there if a reference runs."""
    levels, likeness = np.zeros(len(regions), np.float32), np.full(len(regions), -np.inf, np.float32)
    looks = [region.look(signature) for region, signature in zip(regions, signatures, strict=True)]
    blank = [look.blank or fault == "blank" for look, fault in zip(looks, faults, strict=True)]
    if features is not None and strangeness:
        levels = strangeness(features)
    if features is not None and head and (strangeness or any(blank)):
        likeness = head.likeness(features, signatures).max(1)
    assessments = []
    for row, (level, share) in enumerate(zip(levels.tolist(), caution(levels, likeness).tolist(), strict=True)):
        if blank[row] and likeness[row] < _TAUGHT_BLANK:
            status = "blank"
        elif (fault := faults[row]) and fault != "blank":
            status = fault
        elif regions[row].familiarity.is_strange(level) and likeness[row] < _TAUGHT:
            status = "unfamiliar"
        else:
            status = "ok"
        assessments.append(Assessment(status, level, share, looks[row]))
    return assessments
