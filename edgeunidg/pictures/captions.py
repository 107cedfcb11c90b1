"""Where a camera writes its clock and its name. They stay in place, and go on ticking, whatever becomes of the view."""

from typing import Any

from numpy.typing import NDArray

MARGIN = 1 / 6
"""Of the height, at the top and at the bottom."""


def without_captions(picture: NDArray[Any]) -> NDArray[Any]:
    """A view of the rows between the margins."""
    margin = round(MARGIN * len(picture))
    return picture[margin : len(picture) - margin]
