"""The head over a model, which is fitted to that model's errors.

A row is the model's features with the picture's pattern of light and dark, and its target is its class less the model's
probabilities, which `softening` has evened out. The scores are added to the adapted model's softened probabilities.

The pool's pictures are *anchors*, on which the model is taken to be right, so their target is zero. A correction thus
reaches pictures like its example, and stops short of the others. Anchors give way as their class gets examples.

An example is *learnt* if the model was trained on it, and gets it right. It is then an anchor too, and no evidence
that the model can be trusted.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeunidg.backends.base import SourceFeatures
from edgeunidg.pictures.signature import patterns
from edgeunidg.teaching.head import Encoded, Head, Labelled, Rows, Space, Support, leave_out, lengths, solve, unit
from edgeunidg.teaching.reach import Reach
from edgeunidg.teaching.softening import Softening
from edgeunidg.teaching.strangeness import Strangeness, is_away
from edgeunidg.types import Floats, Labels

_ERROR_NOISE, _ANCHOR_NOISE = 0.1, 1.0
_NEAR = 0.4  # the squared distance from an example within which a picture is no anchor
_FIRM = 0.07  # times the anchors' noise, where nothing else holds a class's ground against a new one
_MOST_USUAL = 0.7  # likeness, for a site whose pictures hardly differ


@dataclass(frozen=True, eq=False)
class CorrectionHead(Head):
    softening: Softening
    usual_likeness: float
    reach: Reach

    def beyond_usual(self, likeness: Floats) -> Floats:
        """Far from a model's source, all pictures are alike, and that says nothing of their class."""
        return (likeness - self.usual_likeness) / (1 - self.usual_likeness)

    def _probabilities(self, pictures: Encoded, scores: Floats) -> Floats:
        return self.softening.corrected(pictures.probabilities, scores)

    def _grounds(self, pictures: Encoded, labels: Labels) -> Support:
        support = Support.whole(len(labels))
        support.shares[self.reach.is_beyond(pictures, labels)] = 0
        return support


def fit_correction(
    examples: Labelled, trained_on: NDArray[np.bool_], pool: Encoded | None, source: SourceFeatures | None
) -> CorrectionHead:
    """The model was `trained_on` some of the examples."""
    own = examples.encoded
    usual = patterns(own.signatures if pool is None else pool.signatures).mean(0)
    space = Space([own.features.shape[1]], source.centre if source else 0.0, usual)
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
    unwitnessed = learnt | is_away(Strangeness(source)(own.features)) if source else learnt
    reach = Reach(examples, unwitnessed, pool, space)
    return CorrectionHead(space, solve(rows, errors, noise), examples, left_out, softening, usual_likeness, reach)
