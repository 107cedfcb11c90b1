"""Whether one judge is better than another on the same pictures, by more than luck would give."""

import math
from collections.abc import Sequence

_LEAST_LEAD = 3  # pictures


def is_clear_lead(gains: Sequence[float]) -> bool:
    """Whether their sum is over its standard error.

    A picture's gain is its weight if only the first judge is right, less than 0 by as much if only the second is, and
    otherwise 0. The weights average 1.
    """
    lead = math.fsum(gains)
    return round(lead, 6) >= _LEAST_LEAD and lead > math.hypot(*gains)
