"""How much went through a meter, from its readings."""

import numpy as np
from numpy.typing import NDArray

from edgeunidg.history.format import Series

Array = NDArray[np.float64]
MENDED_WITHIN_S = 86400.0
"""A reading that is put right sooner than this is taken never to have been."""


def steps(meter: Series, spans: Array) -> tuple[Array, Array, Array]:
    """From each reading to the next: when the one was last seen, when the other was first, and the use between.

    `spans` is [count, 3]. The use is NaN if the two readings cannot be of one meter.
    """
    starts, _, readings = spans.T
    right = np.ones(len(spans), bool)
    for fallen in 1 + np.flatnonzero((np.diff(readings) < 0) & np.isnan(_use(meter, spans))):
        first = max(0, int(np.searchsorted(starts, starts[fallen] - MENDED_WITHIN_S)) - 1)
        # If the meter has not been this low all day, it is another meter.
        for lower in np.flatnonzero(right[first:fallen] & (readings[first:fallen] <= readings[fallen]))[-1:]:
            right[first + lower + 1 : fallen] = False
    spans = spans[right]
    return spans[:-1, 1], spans[1:, 0], _use(meter, spans)


def _use(meter: Series, spans: Array) -> Array:
    least = 10.0 ** -(meter.decimals or 0)
    size, rises = least * 10 ** (meter.digits or 0), np.diff(spans[:, 2])
    # A wheel may be read late, so even a moment is allowed an hour's use.
    hours = np.ceil((spans[1:, 0] - spans[:-1, 1]) / 3600).clip(min=1)
    most = meter.max_rate * hours + least if meter.max_rate else size / 10 * hours
    rolled = np.minimum(most, min(size / 10, max(size / 100, 100 * least)))  # a fall is one only by a short way
    use = np.where(rises < 0, rises + size, rises)
    return np.where((use >= 0) & (use <= np.where(rises < 0, rolled, most)), use, np.nan)
