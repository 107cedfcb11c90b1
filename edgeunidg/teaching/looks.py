"""How far an example speaks for its class.

An example's *look* is itself and those of its class that are like it, such as all the pictures of a shut gate in snow.
If no other class has been shown in that look, nothing says what the open gate is like there, and it may be nearly the
same. Such a *one-sided* look has a *reach*, which is a few times what its pictures differ from one another. Beyond it
something has changed, and that may be the class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.types import Floats, Labels

MOST_EXAMPLES = 600
"""That are compared with each other, so that a fit stays within a second."""


class Looks(NamedTuple):
    """A row for each example."""

    members: NDArray[np.bool_]
    one_sided: NDArray[np.bool_]
    width: float

    def usual_gaps(self, likeness: Floats, of_site: Floats) -> Floats:
        """The mean cosine distance from each look's examples to the nearest other picture, if that is like them.

        From the cosines to the examples: their own, and those of the site's other pictures.
        """
        gaps = 1 - np.vstack([np.where(np.eye(len(likeness), dtype=bool), -1, likeness), of_site]).max(0)
        return self.means(np.where(gaps < self.width, gaps, 0))

    def means(self, of_examples: Floats) -> Floats:
        return self.members @ of_examples / self.members.sum(1)


def find_looks(likeness: Floats, labels: Labels, width: float) -> Looks:
    """From the cosines between the examples. Two are alike if their cosine distance is less than the `width`."""
    alike = 1 - likeness < width
    members = np.eye(len(labels), dtype=bool) | (alike & (labels[:, None] == labels))
    return Looks(members, ~(alike & ~members).any(1), width)


def newest_of_each(labels: Labels, most: int) -> Labels:
    """The rows of the newest examples, shared evenly among the classes."""
    newer = np.zeros(len(labels), np.int64)
    for label in np.unique(labels):
        newer[labels == label] = np.arange(np.count_nonzero(labels == label))[::-1]
    return np.argsort(newer, kind="stable")[:most]
