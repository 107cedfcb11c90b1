"""Noticing, without labels, that learning has gone wrong. It needs only numpy."""

from typing import NamedTuple

import numpy as np

from edgeunidg.adaptation.smoothing import softmax
from edgeunidg.types import NOT_FINITE, Floats

MAX_DRIFT = 0.15
MAX_DISAGREEMENT = 0.5
_CHECKED = 8  # of a step's frames


class Check(NamedTuple):
    """What the model makes of a few frames after a step, beside what the reference does."""

    features: Floats
    logits: Floats
    frozen_features: Floats
    frozen_logits: Floats


def checked_rows(frames: int) -> slice:
    return slice(None, None, frames // _CHECKED)


@np.errstate(all="ignore")
def trouble(check: Check) -> str | None:
    """What is wrong, if anything.

    Drift is the squared distance between unit features. Disagreement is how much more probability the
    reference gives its own label than the adapted model's, so that settling a near tie costs nothing.
    """
    if not all(np.isfinite(values).all() for values in check):
        return NOT_FINITE
    drift = np.square(_unit(check.features) - _unit(check.frozen_features)).sum(1).mean()
    if drift > MAX_DRIFT:
        return f"the weights drifted {drift:.2f} from the reference, and the limit is {MAX_DRIFT}"
    p = softmax(np, check.frozen_logits)
    disagreement = (p.max(1) - p[np.arange(len(p)), check.logits.argmax(1)]).mean()
    if disagreement > MAX_DISAGREEMENT:
        return f"the model disagreed with the reference by {disagreement:.2f}, and the limit is {MAX_DISAGREEMENT}"
    return None


def _unit(features: Floats) -> Floats:
    unit: Floats = features / np.linalg.norm(features, axis=1, keepdims=True).clip(min=1e-12)
    return unit
