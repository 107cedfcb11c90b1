"""Whether a picture can be trusted and learnt from, going by the picture itself."""

from collections.abc import Sequence
from typing import NamedTuple

from edgeunidg.pictures.signature import Signature
from edgeunidg.sensing.familiarity import Strangeness
from edgeunidg.sensing.history import History, Look
from edgeunidg.teaching.head import Head
from edgeunidg.types import Fault, Floats

_TAUGHT, _TAUGHT_BLANK = 0.7, 0.9  # the cosine to an example, from which such a picture is known


class Assessment(NamedTuple):
    status: str
    strangeness: float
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

    def is_taught(row: int, least: float) -> bool:
        return head is not None and features is not None and head.likeness(features[row]).max() >= least

    levels = strangeness(features).tolist() if strangeness and features is not None else [0.0] * len(regions)
    assessments = []
    for row, (region, signature, level) in enumerate(zip(regions, signatures, levels, strict=True)):
        look = region.look(signature)
        if look.blank and not is_taught(row, _TAUGHT_BLANK):
            status = "blank"
        elif fault := faults[row]:
            status = fault
        elif region.familiarity.is_strange(level) and not is_taught(row, _TAUGHT):
            status = "unfamiliar"
        else:
            status = "ok"
        assessments.append(Assessment(status, level, look))
    return assessments
