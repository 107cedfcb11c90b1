"""The head without a model, where it is the whole classifier.

A row is the general encoder's blocks of features, and its target is its class. Slightly changed views of each example,
and the pool's surest pictures, join as noisier rows. The probabilities are the softmax of the sharpened scores. They
are never surer than those of a *stiff* fit, whose rows are far noisier: that goes by what a class's examples have in
common, and gives little for a look that only a few share.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.teaching.fading import Fading
from edgeunidg.teaching.grounds import Grounds, margins_of
from edgeunidg.teaching.head import (
    EXACT_ROWS,
    Encoded,
    Head,
    Labelled,
    Rows,
    Space,
    Support,
    leave_out,
    solve,
    unit,
    untaught,
)
from edgeunidg.teaching.odds import chance_of, log_odds
from edgeunidg.teaching.scenes import Scenes
from edgeunidg.teaching.spread import Spread, fit_spread
from edgeunidg.types import Floats, Labels

_NOISE, _VIEW_NOISE, _BANK_NOISE = 0.03, 0.1, 0.4
_BANK_SHARE = 0.75
_STIFFNESS, _STIFFEST = 12.0, 20  # the stiff fit's noise, for each example that a class has, and the most that count
_SHARPNESS = 8.5  # from scores to logits


@dataclass(frozen=True, eq=False)
class ClassifierHead(Head):
    """Its weights and bias are of two fits: the one that chooses the label, and the stiff one."""

    bias: Floats
    spread: Spread
    fading: Fading
    grounds: Grounds
    scenes: Scenes

    def _probabilities(self, pictures: Encoded, scores: Floats) -> Floats:
        return _classified(self.fading.weighed(_no_surer_than(*np.hsplit(scores + self.bias, 2))))

    def _grounds(self, pictures: Encoded, labels: Labels) -> Support:
        support = self.grounds(unit(self.space(pictures.features)), labels)
        support.shares[self.scenes.may_show_another_class(pictures.signatures, labels)] = 0
        return support


def fit_classifier(examples: Labelled, pool: Encoded | None, classes: int, blocks: Sequence[int]) -> ClassifierHead:
    """The pool's surest pictures of each class join the examples, as in UniDG's bank."""
    features, labels, views = examples.encoded.features, examples.labels, examples.views
    counts = np.bincount(labels, minlength=classes)
    balance = (counts[labels] / counts.mean()).astype(np.float32)  # so that each class counts the same
    space = Space(blocks, (1 / balance / len(labels)) @ features)
    rows, discounts = space(features), balance * examples.discounts
    codes = np.eye(classes, dtype=np.float32) - 1 / classes
    targets, noise, origins = codes[labels], _NOISE * discounts, np.arange(len(labels))
    if views.size:
        z, owners = space(np.vstack([*views])), np.arange(len(labels)).repeat(views.shape[1])
        kept = _keep_their_class(z, rows, labels[owners], labels)
        rows, targets = np.vstack([rows, z[kept]]), np.vstack([targets, targets[owners[kept]]])
        noise = np.concatenate([noise, _VIEW_NOISE * discounts[owners[kept]]])
        origins = np.concatenate([origins, owners[kept]])
    stiff = Rows(rows, targets, noise * _stiffness(counts), origins)
    left_out = leave_out(examples, ~examples.easy, stiff, lambda _, scores: _classified(scores), with_bias=True)
    stiff_weights, stiff_bias = _with_bias(rows, targets, stiff.noise)
    weights, bias = _with_bias(rows, targets, noise)
    z = rows[:0] if pool is None else space(pool.features)
    scores = z @ weights + bias
    guesses, site = scores.argmax(1), untaught(pool, examples)
    hardness = _mean_doubt(np.vstack([left_out.probabilities, _classified(z[site] @ stiff_weights + stiff_bias)]))
    grounds = Grounds(
        unit(rows[: len(labels)]), labels, discounts, examples.easy, unit(z[site]), guesses[site], hardness
    )
    if len(z) and len(rows) + len(z) <= EXACT_ROWS:
        chosen, guesses = _surest(guesses, margins_of(scores, guesses))
        sizes = np.bincount(guesses, minlength=classes)
        noise = np.concatenate([noise, _BANK_NOISE * (sizes[guesses] / max(1, sizes.mean())).clip(min=0.25)])
        weights, bias = _with_bias(np.vstack([rows, z[chosen]]), np.vstack([targets, codes[guesses]]), noise)
    spread = fit_spread(features, views, labels, None if pool is None else pool.features, blocks)
    weights, bias = np.hstack([weights, stiff_weights]), np.hstack([bias, stiff_bias])
    fading = Fading(examples.encoded.signatures, labels, classes)
    scenes = Scenes(examples, (pool or examples.encoded).signatures[site])
    return ClassifierHead(space, weights, examples, left_out, bias, spread, fading, grounds, scenes)


def _classified(scores: Floats) -> Floats:
    return softmax(np, _SHARPNESS * scores.clip(-2, 2))


def _stiffness(counts: NDArray[np.int64]) -> float:
    """With more classes, what tells two of them apart is fainter, and a stiff fit would lose it."""
    return max(1.0, _STIFFNESS * min(float(counts.mean()), _STIFFEST) / len(counts))


def _no_surer_than(scores: Floats, stiff: Floats) -> Floats:
    """A rare look, or the bank of the head's own guesses, may choose the label, but is no reason to be sure of it."""
    lead, earned = (margins_of(x, scores.argmax(1)) for x in (scores, stiff))
    return scores * (earned / lead.clip(min=1e-6)).clip(0.02, 1)[:, None]


def _keep_their_class(views: Floats, examples: Floats, owners: Labels, labels: Labels) -> NDArray[np.bool_]:
    """A view that is most like an example of another class has lost what tells the two apart, such as its colour."""
    return labels[(views @ examples.T).argmax(1)] == owners


def _mean_doubt(probabilities: Floats) -> float:
    """The chance of the second-best class, given that one of the best two is right."""
    return float(chance_of(-log_odds(probabilities, probabilities.argmax(1), runner_up=True)).mean())


def _surest(guesses: Labels, margins: Floats) -> tuple[Labels, Labels]:
    """The rows with the widest margins among those of each predicted class, and their classes."""
    order = np.argsort(-margins, kind="stable")
    members = [order[guesses[order] == label] for label in np.unique(guesses)]
    chosen = np.concatenate([rows[: int(_BANK_SHARE * len(rows))] for rows in members])
    return chosen, guesses[chosen]


def _with_bias(rows: Floats, targets: Floats, noise: Floats) -> tuple[Floats, Floats]:
    shares = (1 / noise / (1 / noise).sum()).astype(np.float32)
    mean, usual = shares @ rows, shares @ targets
    weights = solve(rows - mean, targets - usual, noise)
    return weights, usual - mean @ weights
