"""The head: a pure function of the examples and a pool of the site's pictures.

It is a ridge regression. With rows Z, targets Y and each row's noise on the diagonal of N, a picture z scores `s = z Z'
(Z Z' + N)^-1 Y`. Labels never reach the adapter, which goes on adapting a model's encoder beneath the head.

Without a model, the head is the whole classifier. A row is the general encoder's blocks of features, and its target is
its class. Slightly changed views of each example, and the pool's surest pictures, join as noisier rows. The
probabilities are the softmax of the sharpened scores. They are never surer than those of a *stiff* fit, whose rows are
far noisier: that goes by what a class's examples have in common, and gives little for a look that only a few share.

Over a model, the head is fitted to that model's errors. A row is the model's features with the picture's pattern of
light and dark, and its target is its class less the model's probabilities, which `softening` has evened out. The
pool's pictures are anchors with a target of zero. The scores are added to the adapted model's softened probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.pictures.signature import Signature, patterns, same_as
from edgeunidg.teaching import ridge
from edgeunidg.teaching.fading import Fading
from edgeunidg.teaching.grounds import Grounds, margins_of
from edgeunidg.teaching.looks import MOST_EXAMPLES, find_looks, newest_of_each
from edgeunidg.teaching.products import dots
from edgeunidg.teaching.softening import Softening
from edgeunidg.teaching.spread import Spread, fit_spread
from edgeunidg.types import Floats, Labels

EXACT_ROWS = 1500
"""With more rows than this, the features are folded, so that a fit stays within a second."""
_FOLDED_WIDTH = 1024
_NOISE, _VIEW_NOISE, _BANK_NOISE = 0.03, 0.1, 0.4  # without a model
_BANK_SHARE = 0.75
_STIFFNESS, _STIFFEST = 12.0, 20  # the stiff fit's noise, for each example that a class has, and the most that count
_SHARPNESS = 8.5  # from scores to logits
_ERROR_NOISE, _ANCHOR_NOISE = 0.1, 1.0  # over a model
_NEAR = 0.4  # the squared distance from an example within which a picture is no anchor
_FIRM = 0.07  # times the anchors' noise, where nothing else holds a class's ground against a new one
_MOST_USUAL = 0.7  # likeness, for a site whose pictures hardly differ
_PATTERN_SHARE = 0.25  # of the say in how alike two pictures are
_LEAST_PATTERN = 0.3  # a pattern that is nearer than this to the site's usual one is mostly noise
_ANSWER_NOISE = 4.0  # times a person's, for a teacher model's example
_MISTAUGHT = 1e-12  # what is left to the other classes, for the very picture that was taught
_TRIED = 300  # the newest examples, on which confidence is calibrated


class Encoded(NamedTuple):
    """A row for each picture."""

    features: Floats
    signatures: Signature
    probabilities: Floats
    """The given model's, for the head's classes. Without a model there are no columns."""

    def copy(self) -> "Encoded":
        return Encoded(self.features.copy(), self.signatures.copy(), self.probabilities.copy())

    def rows(self, rows: slice) -> "Encoded":
        return Encoded(self.features[rows], self.signatures[rows], self.probabilities[rows])

    @staticmethod
    def joined(parts: Sequence["Encoded"]) -> "Encoded":
        return Encoded(*map(np.concatenate, zip(*parts, strict=True)))


class Labelled(NamedTuple):
    """Examples, from the one that counts least to the one that counts most."""

    encoded: Encoded
    labels: Labels
    by_model: NDArray[np.bool_]
    easy: NDArray[np.bool_]
    """Whether a teacher chose it for being clear, even if a person has confirmed it since."""
    views: Floats
    """[examples, views, width]: the features of slightly changed copies of each."""


@dataclass(frozen=True, eq=False)
class Space:
    """Where pictures are compared. Each block of the features is centred, and has the same say as any other."""

    blocks: Sequence[int]
    centre: Floats | float = 0.0
    pattern: Floats | None = None
    """The site's mean pattern of light and dark, if that is a further block. Fog leaves it when features fade."""

    def __call__(self, features: Floats, signatures: Signature | None = None) -> Floats:
        z = features - self.centre
        for block in np.split(z, np.cumsum(self.blocks)[:-1], axis=1):
            block /= _lengths(block).clip(min=1e-12) * len(self.blocks) ** 0.5
        if self.pattern is None or signatures is None:
            return z
        own = patterns(signatures) - self.pattern
        own /= _lengths(own).clip(min=_LEAST_PATTERN)
        return np.hstack([z * (1 - _PATTERN_SHARE) ** 0.5, own * _PATTERN_SHARE**0.5])


class LeftOut(NamedTuple):
    """The newest examples, each as a head that was fitted without it sees it."""

    features: Floats
    labels: Labels
    probabilities: Floats
    likeness: Floats
    """The cosine to the nearest other."""
    easy: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Head:
    space: Space
    weights: Floats
    """Without a model they and the bias are of two fits: the one that chooses the label, and the stiff one."""
    examples: Labelled
    left_out: LeftOut
    softening: Softening | None = None
    usual_likeness: float = 0.0
    reach: Floats | float = np.inf
    """All over a model. The likeness is between any two of the site's pictures. The reach is of each example's look."""
    bias: Floats | float = 0.0
    spread: Spread | None = None
    fading: Fading | None = None
    grounds: Grounds | None = None
    """All without a model, which has its source statistics and its training."""

    @property
    def corrects(self) -> bool:
        return self.softening is not None

    def __call__(self, pictures: Encoded) -> Floats:
        """Probabilities. A picture that is the same as an example gets that example's label."""
        scores = dots(self.space(pictures.features, pictures.signatures), self.weights.T)
        if self.softening:
            probabilities = self.softening.corrected(pictures.probabilities, scores)
        else:
            assert self.fading
            probabilities = _classified(self.fading.weighed(_no_surer_than(*np.hsplit(scores + self.bias, 2))))
        for row, signature in zip(probabilities, pictures.signatures, strict=True):
            if (label := self._taught_as(signature)) is not None:
                row *= _MISTAUGHT
                row[label] = 1
        return probabilities

    def likeness(self, features: Floats, signatures: Signature) -> Floats:
        """The cosine of each picture to each example."""
        return dots(_unit(self.space(features, signatures)), self._directions)

    def beyond_usual(self, likeness: Floats) -> Floats:
        return _beyond(self.usual_likeness, likeness)

    def grounds_for(self, pictures: Encoded, labels: Labels) -> Floats:
        """From 0 to 1: the share of each label's log-odds that the examples are grounds for."""
        if self.grounds is None:
            return np.ones(len(labels), np.float32)
        shares = self.grounds(_unit(self.space(pictures.features)), labels)
        for row in np.flatnonzero(shares < 1):
            if self._taught_as(pictures.signatures[row]) is not None:
                shares[row] = 1
        return shares

    def _taught_as(self, signature: Signature) -> int | None:
        same = same_as(signature, self.examples.encoded.signatures)
        return int(self.examples.labels[same[-1]]) if len(same) else None

    @cached_property
    def _directions(self) -> Floats:
        return _unit(self.space(self.examples.encoded.features, self.examples.encoded.signatures))


def fit_classifier(examples: Labelled, pool: Encoded | None, classes: int, blocks: Sequence[int]) -> Head:
    """Without a model. The pool's surest pictures of each class then join the examples, as in UniDG's bank."""
    features, labels, views = examples.encoded.features, examples.labels, examples.views
    counts = np.bincount(labels, minlength=classes)
    balance = (counts[labels] / counts.mean()).astype(np.float32)  # so that each class counts the same
    space = Space(blocks, (1 / balance / len(labels)) @ features)
    rows, discounts = space(features), balance * _discounts(examples)
    codes = np.eye(classes, dtype=np.float32) - 1 / classes
    targets, noise, origins = codes[labels], _NOISE * discounts, np.arange(len(labels))
    if views.size:
        z, owners = space(np.vstack([*views])), np.arange(len(labels)).repeat(views.shape[1])
        kept = _keep_their_class(z, rows, labels[owners], labels)
        rows, targets = np.vstack([rows, z[kept]]), np.vstack([targets, targets[owners[kept]]])
        noise = np.concatenate([noise, _VIEW_NOISE * discounts[owners[kept]]])
        origins = np.concatenate([origins, owners[kept]])
    stiff_noise = noise * _stiffness(counts)
    left_out = _leave_out(examples, rows, targets, stiff_noise, origins, None)
    stiff_weights, stiff_bias = _with_bias(rows, targets, stiff_noise)
    weights, bias = _with_bias(rows, targets, noise)
    z = rows[:0] if pool is None else space(pool.features)
    scores = z @ weights + bias
    guesses, site = scores.argmax(1), _untaught(pool, examples)
    grounds = Grounds(_unit(rows[: len(labels)]), labels, discounts, examples.easy, _unit(z[site]), guesses[site])
    if len(z) and len(rows) + len(z) <= EXACT_ROWS:
        chosen, guesses = _surest(guesses, margins_of(scores, guesses))
        sizes = np.bincount(guesses, minlength=classes)
        noise = np.concatenate([noise, _BANK_NOISE * (sizes[guesses] / max(1, sizes.mean())).clip(min=0.25)])
        weights, bias = _with_bias(np.vstack([rows, z[chosen]]), np.vstack([targets, codes[guesses]]), noise)
    spread = fit_spread(features, views, labels, None if pool is None else pool.features, blocks)
    weights, bias = np.hstack([weights, stiff_weights]), np.hstack([bias, stiff_bias])
    fading = Fading(examples.encoded.signatures, labels, classes)
    return Head(space, weights, examples, left_out, bias=bias, spread=spread, fading=fading, grounds=grounds)


def fit_correction(examples: Labelled, pool: Encoded | None, centre: Floats | float) -> Head:
    """Over a model, whose features have this mean in its source.

    The pool's pictures are anchors, on which the model is taken to be right. So a correction reaches pictures like
    its example, and stops short of the others. Anchors give way as their class gets examples.
    """
    own = examples.encoded
    usual = patterns(own.signatures if pool is None else pool.signatures).mean(0)
    space = Space([own.features.shape[1]], centre, usual)
    rows = space(own.features, own.signatures)
    classes = own.probabilities.shape[1]
    softening = Softening(np.bincount(examples.labels, minlength=classes))
    errors = np.eye(classes, dtype=np.float32)[examples.labels] - softening.softened(own.probabilities)
    noise = _ERROR_NOISE * _discounts(examples)
    usual_likeness, z = 0.0, rows[:0] if pool is None else space(pool.features, pool.signatures)
    if pool is not None:
        usual_likeness = min(_MOST_USUAL, float((_unit(z).mean(0) ** 2).sum()))
        far = (_lengths(z) ** 2 + _lengths(rows).T ** 2 - 2 * z @ rows.T).min(1) > _NEAR
        anchors = pool.probabilities[far]
        rows, errors = np.vstack([rows, z[far]]), np.vstack([errors, np.zeros_like(anchors)])
        temperatures, has_new_class = softening.temperatures(anchors)[:, 0], (own.probabilities.max(0) == 0).any()
        looseness = np.where(has_new_class & (temperatures == 1), _FIRM, temperatures**2)
        noise = np.concatenate([noise, _ANCHOR_NOISE * looseness])
    origins = np.concatenate([np.arange(len(own.features)), np.full(len(rows) - len(own.features), -1)])
    left_out = _leave_out(examples, rows, errors, noise, origins, softening)
    reach = _reach(rows[: len(own.features)], examples.labels, z[_untaught(pool, examples)], usual_likeness)
    return Head(space, _solve(rows, errors, noise), examples, left_out, softening, usual_likeness, reach)


def _reach(rows: Floats, labels: Labels, site: Floats, usual_likeness: float) -> Floats:
    used, reach = newest_of_each(labels, MOST_EXAMPLES), np.full(len(labels), np.inf, np.float32)
    directions = _unit(rows[used])
    likeness, of_site = (_beyond(usual_likeness, x @ directions.T) for x in (directions, _unit(site)))
    reach[used] = find_looks(likeness, of_site, labels[used]).reach
    return reach


def _beyond(usual: float, likeness: Floats) -> Floats:
    """Far from a model's source, all pictures are alike, and that says nothing of their class."""
    return (likeness - usual) / (1 - usual)


def _classified(scores: Floats) -> Floats:
    return softmax(np, _SHARPNESS * scores.clip(-2, 2))


def _stiffness(counts: NDArray[np.int64]) -> float:
    """With more classes, what tells two of them apart is fainter, and a stiff fit would lose it."""
    return max(1.0, _STIFFNESS * min(float(counts.mean()), _STIFFEST) / len(counts))


def _no_surer_than(scores: Floats, stiff: Floats) -> Floats:
    """A rare look, or the bank of the head's own guesses, may choose the label, but is no reason to be sure of it."""
    lead, earned = (margins_of(x, scores.argmax(1)) for x in (scores, stiff))
    return scores * (earned / lead.clip(min=1e-6)).clip(0.02, 1)[:, None]


def _leave_out(
    examples: Labelled, rows: Floats, targets: Floats, noise: Floats, owners: Labels, softening: Softening | None
) -> LeftOut:
    """The first rows are the examples'. `owners` has the example that each row comes from, or -1 for an anchor.

    A head over a model has a `softening`, and one without has a bias.
    """
    first = max(0, len(examples.labels) - _TRIED)
    used, own = (owners >= first) | (owners < 0), examples.encoded.rows(slice(first, None))
    rows, count = rows[used], len(own.features)
    kernel = (rows @ rows.T).astype(float)
    scores = ridge.left_out(kernel if softening else kernel + 1, targets[used], noise[used], owners[used])[:count]
    lengths = _lengths(rows[:count]).clip(min=1e-12)
    likeness = (kernel[:count, :count] / lengths / lengths.T - 2 * np.eye(count)).max(1).astype(np.float32)
    probabilities = softening.corrected(own.probabilities, scores) if softening else _classified(scores)
    return LeftOut(own.features, examples.labels[first:], probabilities, likeness, examples.easy[first:])


def _untaught(pool: Encoded | None, examples: Labelled) -> list[int]:
    """The rows of the pool that are the same as no example."""
    signatures = () if pool is None else pool.signatures
    return [row for row, own in enumerate(signatures) if not len(same_as(own, examples.encoded.signatures))]


def _keep_their_class(views: Floats, examples: Floats, owners: Labels, labels: Labels) -> NDArray[np.bool_]:
    """A view that is most like an example of another class has lost what tells the two apart, such as its colour."""
    return labels[(views @ examples.T).argmax(1)] == owners


def _discounts(examples: Labelled) -> Floats:
    return np.where(examples.by_model, np.float32(_ANSWER_NOISE), np.float32(1))


def _surest(guesses: Labels, margins: Floats) -> tuple[Labels, Labels]:
    """The rows with the widest margins among those of each predicted class, and their classes."""
    order = np.argsort(-margins, kind="stable")
    members = [order[guesses[order] == label] for label in np.unique(guesses)]
    chosen = np.concatenate([rows[: int(_BANK_SHARE * len(rows))] for rows in members])
    return chosen, guesses[chosen]


def _with_bias(rows: Floats, targets: Floats, noise: Floats) -> tuple[Floats, Floats]:
    shares = (1 / noise / (1 / noise).sum()).astype(np.float32)
    mean, usual = shares @ rows, shares @ targets
    weights = _solve(rows - mean, targets - usual, noise)
    return weights, usual - mean @ weights


def _solve(rows: Floats, targets: Floats, noise: Floats) -> Floats:
    """Columns that are added up keep the products between rows, but for a noise that many rows average out."""
    count, width = rows.shape
    if count <= EXACT_ROWS or width <= EXACT_ROWS:
        return ridge.fit(rows, targets, noise.astype(np.float32))
    folded = rows[:, :_FOLDED_WIDTH].copy()
    for start in range(_FOLDED_WIDTH, width, _FOLDED_WIDTH):
        part = rows[:, start : start + _FOLDED_WIDTH]
        folded[:, : part.shape[1]] += part
    return ridge.fit(folded, targets, noise.astype(np.float32))[np.arange(width) % _FOLDED_WIDTH]


def _unit(rows: Floats) -> Floats:
    return rows / _lengths(rows).clip(min=1e-12)


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
