"""The head over a model, which is fitted to that model's errors.

A row is the model's features with the picture's pattern of light and dark, and its target is its class less the model's
probabilities, which `softening` has evened out. The scores are added to the adapted model's softened probabilities.

The pool's pictures are *anchors*, on which the model is taken to be right, so their target is zero. A correction thus
reaches pictures like its example, and stops short of the others. Anchors give way as their class gets examples.

An example is *learnt* if the model was trained on it, and gets it right. It is then an anchor too, and no evidence
that the model can be trusted. Nor is the model a second witness for pictures like it, as it may have learnt that all
snow means a shut gate. So beyond the reach of a learnt example's look, a label has no grounds. Looks go
by the patterns alone here, because training makes a class's features alike whatever its pictures show.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgeunidg.pictures.signature import Signature, patterns
from edgeunidg.teaching.head import Encoded, Head, Labelled, Rows, Space, leave_out, lengths, solve, unit, untaught
from edgeunidg.teaching.looks import MOST_EXAMPLES, find_looks, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.teaching.softening import Softening
from edgeunidg.types import Floats, Labels

_ERROR_NOISE, _ANCHOR_NOISE = 0.1, 1.0
_NEAR = 0.4  # the squared distance from an example within which a picture is no anchor
_FIRM = 0.07  # times the anchors' noise, where nothing else holds a class's ground against a new one
_LOOK, _LEAST_REACH = 0.15, 0.01  # in the cosine distance between patterns
_MOST_USUAL = 0.7  # likeness, for a site whose pictures hardly differ


@dataclass(frozen=True, eq=False)
class CorrectionHead(Head):
    softening: Softening
    usual_likeness: float
    reach: Floats
    """Of each example's look."""
    learnt: NDArray[np.bool_]

    def beyond_usual(self, likeness: Floats) -> Floats:
        """Far from a model's source, all pictures are alike, and that says nothing of their class."""
        return (likeness - self.usual_likeness) / (1 - self.usual_likeness)

    def is_within_reach(self, signatures: Signature, labels: Labels) -> NDArray[np.bool_]:
        return ~self._nearest_look(signatures, labels)[1]

    def _probabilities(self, pictures: Encoded, scores: Floats) -> Floats:
        return self.softening.corrected(pictures.probabilities, scores)

    def _grounds(self, pictures: Encoded, labels: Labels) -> Floats:
        if not self.learnt.any():
            return np.ones(len(labels), np.float32)
        nearest, beyond = self._nearest_look(pictures.signatures, labels)
        return (~(beyond & self.learnt[nearest])).astype(np.float32)

    def _nearest_look(self, signatures: Signature, labels: Labels) -> tuple[Labels, NDArray[np.bool_]]:
        """Each picture's nearest example of its label, and whether it has that look but is beyond its reach."""
        distances = 1 - dots(patterns(signatures), self._patterns)
        distances[self.examples.labels != labels[:, None]] = np.inf
        nearest, distance = distances.argmin(1), distances.min(1)
        return nearest, (self.reach[nearest] < distance) & (distance < _LOOK)

    @cached_property
    def _patterns(self) -> Floats:
        return patterns(self.examples.encoded.signatures)


def fit_correction(
    examples: Labelled, trained_on: NDArray[np.bool_], pool: Encoded | None, centre: Floats | float
) -> CorrectionHead:
    """The model was `trained_on` some of the examples, and its features have the mean `centre` in its source."""
    own = examples.encoded
    usual = patterns(own.signatures if pool is None else pool.signatures).mean(0)
    space = Space([own.features.shape[1]], centre, usual)
    rows = space(own.features, own.signatures)
    classes = own.probabilities.shape[1]
    learnt = trained_on & (own.probabilities.argmax(1) == examples.labels)
    softening = Softening(np.bincount(examples.labels[~learnt], minlength=classes))
    errors = np.eye(classes, dtype=np.float32)[examples.labels] - softening.softened(own.probabilities)
    errors[learnt] = 0
    noise = _ERROR_NOISE * examples.discounts
    usual_likeness = 0.0
    if pool is not None:
        z = space(pool.features, pool.signatures)
        usual_likeness = min(_MOST_USUAL, float((unit(z).mean(0) ** 2).sum()))
        far = (lengths(z) ** 2 + lengths(rows).T ** 2 - 2 * z @ rows.T).min(1) > _NEAR
        anchors = pool.probabilities[far]
        rows, errors = np.vstack([rows, z[far]]), np.vstack([errors, np.zeros_like(anchors)])
        temperatures, has_new_class = softening.temperatures(anchors)[:, 0], (own.probabilities.max(0) == 0).any()
        looseness = np.where(has_new_class & (temperatures == 1), _FIRM, temperatures**2)
        noise = np.concatenate([noise, _ANCHOR_NOISE * looseness])
    origins = np.concatenate([np.arange(len(own.features)), np.full(len(rows) - len(own.features), -1)])
    left_out = leave_out(
        examples,
        ~(examples.easy | learnt),
        Rows(rows, errors, noise, origins),
        lambda pictures, scores: softening.corrected(pictures.probabilities, scores),
        with_bias=False,
    )
    weights, reach = solve(rows, errors, noise), _reach(examples, pool)
    return CorrectionHead(space, weights, examples, left_out, softening, usual_likeness, reach, learnt)


def _reach(examples: Labelled, pool: Encoded | None) -> Floats:
    """A busy scene changes as much as its class may. So no look reaches over half way between the closest classes."""
    used, reach = newest_of_each(examples.labels, MOST_EXAMPLES), np.full(len(examples.labels), np.inf, np.float32)
    own, labels = patterns(examples.encoded.signatures[used]), examples.labels[used]
    site = own[:0] if pool is None else patterns(pool.signatures)[untaught(pool, examples)]
    likeness = own @ own.T
    between_classes = 1 - likeness[labels[:, None] != labels]
    most = max(_LEAST_REACH, between_classes.min() / 2 if between_classes.size else 0)
    found = find_looks(likeness, site @ own.T, labels, _LOOK, _LEAST_REACH).reach
    reach[used] = np.where(np.isfinite(found), found.clip(max=most), found)
    return reach
