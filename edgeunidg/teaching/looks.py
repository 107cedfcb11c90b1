"""How far an example speaks for its class.

An example's *look* is itself and those of its class that are like it, such as all the pictures of a shut gate in snow.
If no other class has been shown in that look, nothing says what the open gate is like there, and it may be nearly the
same. Such a look has a *reach*, which is a few times what its pictures differ from one another. Beyond it something has
changed, and that may be the class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.types import Floats, Labels

MOST_EXAMPLES = 600
"""That are compared with each other, so that a fit stays within a second."""
_REACH = 4.0  # times the mean distance from a look's examples to the nearest other picture


class Looks(NamedTuple):
    """A row for each example."""

    members: NDArray[np.bool_]
    reach: Floats
    """In cosine distance. It has no end where another class shares the look."""


def find_looks(likeness: Floats, of_site: Floats, labels: Labels, width: float, least_reach: float) -> Looks:
    """From the cosines to the examples: their own, and those of the site's other pictures.

    Pictures are alike if their cosine distance is less than the `width`.
    """
    alike, itself = 1 - likeness < width, np.eye(len(labels), dtype=bool)
    members = itself | (alike & (labels[:, None] == labels))
    gaps = 1 - np.vstack([np.where(itself, -1, likeness), of_site]).max(0)
    reach = _REACH * (members @ np.where(gaps < width, gaps, 0)) / members.sum(1)
    return Looks(members, np.where((alike & ~members).any(1), np.inf, reach.clip(min=least_reach)))


def newest_of_each(labels: Labels, most: int) -> Labels:
    """The rows of the newest examples, shared evenly among the classes."""
    newer = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        newer[labels == label] = np.arange(np.count_nonzero(labels == label))[::-1]
    return np.argsort(newer, kind="stable")[:most]
