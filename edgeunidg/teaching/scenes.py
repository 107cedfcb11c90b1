"""The examples' looks as their pixels show them, and whether a picture with such a look has changed in some part.

A network's features can miss a parcel in the dark, which is plain beside an example of the same scene. Pictures share
a look here only if their light is alike as well as their pattern: an open gate by day says nothing of one in fog.

A change counts in the whole pattern, or cell by cell in a *steady* look, whose pictures differ by little more than
noise. Where shadows wander, some cells have always changed.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.signature import VISIBLE, Signature, coarse, patterns
from edgeunidg.teaching.head import Labelled
from edgeunidg.teaching.looks import MOST_EXAMPLES, find_looks, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.types import Floats, Labels

_LOOK = 0.25  # in cosine distance, as are the next two
_HAS_LOOK = 0.2  # in the pattern alone, so that a passing cloud does not take a picture out of its look
_LEAST_IN_PATTERN = 0.02
_REACH = 2.0  # times a look's usual change
_STEADY, _MOST = 1.5, 0.9  # in a steady look, the grey levels within which that share of the cells usually stays
_LEAST_CHANGE, _PART = 4.0, 4  # grey levels, in so many cells of the signature, which are 0.4% of a picture


class _Described(NamedTuple):
    """A row for each picture. Its colour and contrast are in grey levels."""

    patterns: Floats
    colours: Floats
    contrasts: Floats

    @staticmethod
    def of(signatures: Signature) -> "_Described":
        cells = coarse(signatures)
        return _Described(patterns(signatures), cells.mean(1), VISIBLE + cells.mean(2).std(1))

    def resemblance(self, others: "_Described", by_pattern: Floats) -> Floats:
        """The cosines between their patterns, lowered as far as they differ in brightness, colour or contrast."""
        own, theirs = self.contrasts[:, None], others.contrasts
        in_colour = ((self.colours[:, None] - others.colours) ** 2).mean(2)
        return (2 * own * theirs * by_pattern - in_colour) / (own**2 + theirs**2)


class Scenes:
    def __init__(self, examples: Labelled, site: Signature) -> None:
        """The `site`'s other pictures show how much a scene changes by itself."""
        used = newest_of_each(examples.labels, MOST_EXAMPLES)
        signatures, labels = examples.encoded.signatures[used], examples.labels[used]
        self._signatures, self._labels, self._examples = signatures, labels, _Described.of(signatures)
        by_pattern = self._examples.patterns @ self._examples.patterns.T
        self.looks = find_looks(self._examples.resemblance(self._examples, by_pattern), labels, _LOOK)
        of_site = patterns(site) @ self._examples.patterns.T
        self._in_pattern = (_REACH * self.looks.usual_gaps(by_pattern, of_site)).clip(min=_LEAST_IN_PATTERN)
        # The site's pictures may be only moments from an example, so here they serve only for one that is alone.
        others = self.looks.members & ~np.eye(len(labels), dtype=bool)
        likeness = np.vstack([np.where(others, by_pattern, -np.inf), np.where(others.any(0), -np.inf, of_site)])
        self._own_changes = _changes(signatures, np.concatenate([signatures, site])[likeness.argmax(0)])
        usual = self.looks.means(np.quantile(self._own_changes, _MOST, axis=1))
        self._steady = (usual < _STEADY) & np.isfinite(likeness.max(0))
        self._watched = self._steady & self.looks.one_sided & np.isin(labels, labels[~self.looks.one_sided])

    def may_show_another_class(self, pictures: Signature, labels: Labels) -> NDArray[np.bool_]:
        """Whether each has changed in a steady, one-sided look, of a class that in other looks is much like another."""
        if not self._watched.any():
            return np.zeros(len(labels), bool)
        return self.has_look(pictures, labels, self._watched) & self.has_changed(pictures, labels)

    def has_look(self, pictures: Signature, labels: Labels, among: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Whether the example of its label that each resembles most is like it, and is `among` these."""
        own = _Described.of(pictures)
        by_pattern = self._by_pattern(own.patterns, labels)
        nearest = own.resemblance(self._examples, by_pattern).argmax(1)
        return among[nearest] & (1 - by_pattern[np.arange(len(labels)), nearest] < _HAS_LOOK)

    def has_changed(self, pictures: Signature, labels: Labels) -> NDArray[np.bool_]:
        """Whether each is out of the reach of its label's examples, in its pattern or in some part."""
        by_pattern = self._by_pattern(patterns(pictures), labels)
        nearest = by_pattern.argmax(1)
        in_part = [self._steady[x] and self._differs_in_part(own, x) for own, x in zip(pictures, nearest, strict=True)]
        return np.array(in_part, bool) | (1 - by_pattern > self._in_pattern).all(1)

    def _differs_in_part(self, picture: Signature, example: int) -> bool:
        """The reach is wider in the cells where the look's examples differ, as at a clock or an edge that sways."""
        reach = (_REACH * self._own_changes[self.looks.members[example]].max(0)).clip(min=_LEAST_CHANGE)
        return int(np.count_nonzero(_changes(picture[None], self._signatures[[example]]) > reach)) >= _PART

    def _by_pattern(self, own: Floats, labels: Labels) -> Floats:
        return np.where(self._labels == labels[:, None], dots(own, self._examples.patterns), -np.inf)


def _changes(pictures: Signature, others: Signature) -> Floats:
    """The grey levels by which each one's cells differ from the other, once that is brought to the same light."""
    own, theirs = (grey - grey.mean(1, keepdims=True) for grey in (pictures.mean(2), others.mean(2)))
    gains = (own * theirs).sum(1, keepdims=True) / (theirs**2).sum(1, keepdims=True).clip(min=1)
    return abs(own - gains * theirs)
