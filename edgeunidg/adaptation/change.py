"""Whether a picture has visibly changed, in torch or numpy."""

from typing import Any

THUMBNAIL = 16
"""The side at which pictures are compared. Sensor noise has mostly cancelled by then."""
VISIBLE = 1.0
"""Grey levels, averaged over a thumbnail."""
_LIGHT = 0.25  # in the brightness of the whole frame, noise has cancelled further


def has_changed(before: Any, after: Any) -> Any:
    change = after - before
    return (abs(change).mean() > VISIBLE) | (abs(change.mean()) > _LIGHT)
