"""From a teacher's scores for some descriptions to labels, without inventing a class.

The teacher leans towards some descriptions, by as much as two classes differ. Centring its scores on the site removes
that, but would find every class at a site that shows only one. So there are two steps.

First, a class counts as *seen* only if the teacher clearly prefers it for its few surest pictures, by the scores as
they are. Second, two classes that have been seen are told apart on the scale from one's surest pictures to the other's,
which does not depend on how common each is. A picture in the middle of that scale gets no label.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.types import Floats

NONE = -1
_SUREST = 3  # pictures of each class
_LEAD = 4.0  # nats, by which a class must lead on those
_LEAST_LEAD, _CONTRAST = 2.5, 11.0  # or this, if it and the greatest lead add up to more than one class's pictures span
_PAST = 0.7  # of the way from a rival's surest pictures to its own, from where a picture gets a class
_PAST_UNSEEN = 0.5  # of its own lead, over a rival that has not been seen


class Reading(NamedTuple):
    column: int
    """Of the picture's class, or `NONE`."""
    is_surest: bool


def read_scores(scores: Floats, denied: NDArray[np.bool_]) -> list[Reading]:
    """Both are [pictures, classes]. `denied` says where a person has given the picture another class."""
    pictures, classes = scores.shape
    if pictures < _SUREST:
        return [Reading(NONE, False)] * pictures
    over = scores[:, :, None] - scores[:, None]  # [pictures, class, rival]
    is_rival = ~np.eye(classes, dtype=bool)
    margins = np.where(is_rival, over, np.inf).min(2)
    surest, own = np.argsort(-margins, axis=0, kind="stable")[:_SUREST], np.arange(classes)
    leads = margins[surest, own].clip(min=0).mean(0)
    needed = np.clip(_CONTRAST - leads.max(), _LEAST_LEAD, _LEAD)
    seen = (leads >= needed) & (denied[surest, own].mean(0) < 0.5)
    ends = over[surest, own].mean(0)  # [class, rival]: its lead on its own surest pictures
    bars = np.where(seen, _PAST * ends - (1 - _PAST) * ends.T, _PAST_UNSEEN * ends)
    fits = seen & ~denied & ((over >= bars) | ~is_rival).all(2)
    columns = np.where(fits.any(1), fits.argmax(1), NONE).tolist()
    return [Reading(column, column != NONE and row in surest[:, column]) for row, column in enumerate(columns)]
