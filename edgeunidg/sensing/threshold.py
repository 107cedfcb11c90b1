"""The confidence from which a region's labels are `ok`, if `max_error` of those may be wrong.

Where the classes are easy to tell apart, most labels are nearly certain, and leave room for a few weaker ones. Where
they are hard, the labels that pass do so narrowly, so each must meet `max_error` by itself.
"""

import numpy as np

from edgeunidg.sensing.recent_mean import RecentMean

# Chances of being wrong, as multiples of `max_error`, at an easy site and at a hard one:
_MEAN = 15, 25  # over all the labels
_WORST = 10, 1  # of the weakest that is `ok`
_FIRST, _RECENT = 10, 100  # labels that the mean goes by


class Threshold:
    def __init__(self, max_error: float, least: float) -> None:
        """It is never below the user's `least` confidence, nor below even odds."""
        self._max_error, self._revision = max_error, (-1, -1)
        self.lowest = max(least, 0.5, 1 - _WORST[0] * max_error)

    def passes(self, confidence: float, revision: tuple[int, int]) -> bool:
        """Call it for each label, in order. Teaching or another model is a new `revision`, which may be easier."""
        if revision != self._revision:
            self._revision, self._errors = revision, RecentMean(_MEAN[0], _FIRST, _RECENT)
        needed = max(self.lowest, 1 - float(np.interp(self._errors.mean, _MEAN, _WORST)) * self._max_error)
        self._errors.add((1 - confidence) / self._max_error)
        return confidence >= needed
