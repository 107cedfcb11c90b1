"""Moving averages over a batch of consecutive frames, without a loop, in torch or numpy."""

from typing import Any, TypeVar

Array = TypeVar("Array", bound=Any)


def advance(xp: Any, average: Array, values: Array, rates: Array) -> Array:
    """Feed rows to a moving average, in place, each at its own rate. Returns it before the first and after each.

    `xp` is the arrays' library.
    """
    if len(values) == 1:  # a camera's case, in a third of the operations
        history = xp.concatenate([average[None], average + rates[0] * (values - average)])
    else:
        none = xp.zeros_like(rates[:1])
        kept = xp.concatenate([none, xp.log((-rates + 1).clip(min=1e-13)).cumsum(0)])
        weights = xp.tril(xp.exp((kept[:, None] - kept).clip(max=0))) * xp.concatenate([none + 1, rates])
        history = weights @ xp.concatenate([average[None], values])
    average[...] = history[-1]
    return history
