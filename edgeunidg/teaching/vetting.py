"""Whether a larger model is a better judge than the one that it is to teach."""

from collections.abc import Sequence
from typing import NamedTuple

from edgeunidg.teaching.comparison import is_clear_lead

_SOURCE_SLACK = 0.05  # the student may have trained on those images


class Trust(NamedTuple):
    trusted: bool
    reason: str


def vet(source: tuple[float, float] | None, by_people: Sequence[tuple[bool, bool]]) -> Trust:
    """From the (teacher's, student's) accuracy on the source, and whether each got each of people's labels right.

    Those labels are of the site itself, so they decide once one model leads clearly.
    """
    teacher, student = (sum(pair[side] for pair in by_people) for side in (0, 1))
    if is_clear_lead([a - b for a, b in by_people]) or is_clear_lead([b - a for a, b in by_people]):
        reason = f"it gets {teacher} of {len(by_people)} people's labels right, and the student {student}"
        return Trust(teacher > student, reason)
    if source is None:
        return Trust(True, "nothing says yet how good it is. With --retrain-data it is tested on the source images")
    reason = f"it gets {source[0]:.0%} of the source's validation images right, and the student {source[1]:.0%}"
    return Trust(source[0] >= source[1] - _SOURCE_SLACK, reason)
