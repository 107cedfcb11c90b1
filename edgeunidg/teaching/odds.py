"""The odds on a label, and the one factor that makes them true of pictures that were left out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.types import Floats

_SCALES = np.geomspace(0.1, 10, 93)

Odds = NDArray[np.float64]
"""The logarithm of the odds on each picture's label."""


class Prior(NamedTuple):
    """A log-normal one, for the scale."""

    centre: float = 1.0
    spread: float = 0.7
    """In the scale's logarithm."""


def fit_scale(
    odds: Odds, right: NDArray[np.bool_], prior: Prior, factors: Callable[[Odds], Odds] = lambda scales: scales
) -> float:
    """The likeliest one. Labels that are few, or all easy, leave it near the prior's centre.

    `factors` has what a column of scales does to each label's odds.
    """
    losses = np.logaddexp(0, np.where(right, -1, 1) * scaled(odds, factors(prior.centre * _SCALES[:, None]))).sum(1)
    return prior.centre * float(_SCALES[(losses + (np.log(_SCALES) / prior.spread) ** 2 / 2).argmin()])


def log_odds(probabilities: Floats | NDArray[np.float64], labels: NDArray[np.intp], *, runner_up: bool = False) -> Odds:
    """Against all the other classes, or only the `runner_up`."""
    rows, others = np.arange(len(labels)), probabilities.astype(float)
    others[rows, labels] = 0
    against = others.max(1) if runner_up else others.sum(1)
    return np.log(probabilities[rows, labels].clip(min=1e-30) / against.clip(min=1e-30))


def chance_of(odds: Odds) -> NDArray[np.float64]:
    return np.exp(-np.logaddexp(0, -odds))


def scaled(odds: Odds, scale: Odds | Floats) -> Odds:
    """A label that is less likely than not stays as it is: a small scale would bring it nearer to even odds."""
    return np.where(odds > 0, scale * odds, odds)
