"""Smoothing predictions over time, but only as far as the stream is found to be continuous.

It is written once for torch and numpy: `unidg-live` smooths its pseudo-labels on the device, and each region's
labels are smoothed on the host.

With q the softmax of half the logits over K classes, and m the mean of the last few frames' q, the probabilities are in
proportion to (q ((1 - r) / K + r m))^2. The strength r is at most 0.95.
"""

from collections.abc import Callable
from typing import Any, Generic

from edgeunidg.adaptation.averages import Array, advance


def softmax(xp: Any, logits: Array) -> Array:
    """A row that is not finite gives every class the same share."""
    exponentials = xp.nan_to_num(xp.exp(logits - xp.amax(logits, 1)[:, None]), nan=1.0)
    return exponentials / exponentials.sum(1)[:, None]


class Smoother(Generic[Array]):
    """Weights each frame's probabilities by those of the frames just before it.

    The weight grows with how much more consecutive frames agree than chance would have them, so it
    falls to nothing on shuffled input. The result does not depend on how frames are batched.
    """

    def __init__(self, xp: Any, classes: int, filled: Callable[[str, tuple[int, ...], float], Array]) -> None:
        """`filled` makes a named array of the library `xp`."""
        self._xp, self._uniform = xp, 1 / classes
        self._previous, self._recent, self._mean = (
            filled(name, (classes,), self._uniform) for name in ("previous", "recent", "mean")
        )
        self._agreement, self._seen = filled("agreement", (2,), self._uniform), filled("seen", (), 0)

    def __call__(self, logits: Array, counted: Array | None = None, cuts: Array | None = None) -> Array:
        """The smoothed probabilities of consecutive frames. One that is not `counted` leaves no trace.

        At each of the `cuts`, the frames before are forgotten.
        """
        xp = self._xp
        q = softmax(xp, logits / 2)  # so that one confident mistake cannot outvote its neighbours; squared below
        ones = xp.ones_like(q[:, 0]) if counted is None else counted * xp.ones_like(q[:, 0])
        number = self._seen + ones.cumsum(0) - 1
        previous = advance(xp, self._previous, q, ones)[:-1]
        products = xp.stack([(q * previous).sum(1), (q * q).sum(1)], 1)
        same, own = advance(xp, self._agreement, products, ones * (1 / (number + 10)).clip(min=0.01))[1:].T
        chance = (advance(xp, self._mean, q, 0.005 * ones)[1:] ** 2).sum(1)
        recent = advance(xp, self._recent, q, 0.5 * ones if cuts is None else 0.5 * ones + 0.5 * ones * cuts)[:-1]
        trust = (2 * (same - chance) / (own - chance).clip(min=1e-6)).clip(0, 0.95)[:, None]
        trust = trust if cuts is None else trust * ~cuts[:, None]
        self._seen[...] = (number[-1] + 1).clip(max=100)
        belief = (q * ((1 - trust) * self._uniform + trust * recent)) ** 2
        return belief / belief.sum(1)[:, None]
