"""A closer view of a picture, which a model that is away from home must be just as sure of.

Such a model is now and then sure and wrong, mostly because of something at a region's edge, such as the rim of a
meter's window. Nothing in its confidence shows that, but a closer view does.
"""

from collections.abc import Callable

from edgeunidg.pictures.signature import Signature, same_scene
from edgeunidg.types import Floats, Pixels

_MARGIN = 0.1  # the share that is cut from each side
_MOST_USES = 32  # frames, after which the model may have adapted


class SecondLook:
    """One region's. While the picture and its label stay the same, one look serves for many frames."""

    def __init__(self) -> None:
        self._last: tuple[Signature, object, Floats] | None = None
        self._uses = 0

    def __call__(
        self, image: Pixels, signature: Signature, verdict: object, classify: Callable[[Pixels], Floats]
    ) -> Floats:
        """The closer view's probabilities. `verdict` stands for the label, and for the classifier that gave it."""
        self._uses += 1
        if self._last and self._uses <= _MOST_USES:
            seen, earlier, probabilities = self._last
            if earlier == verdict and len(same_scene(signature, seen[None])):
                return probabilities
        probabilities = classify(_closer(image))
        self._last, self._uses = (signature.copy(), verdict, probabilities), 1
        return probabilities


def _closer(image: Pixels) -> Pixels:
    height, width = image.shape[:2]
    top, left = round(height * _MARGIN), round(width * _MARGIN)
    return image[top : height - top, left : width - left].copy()
