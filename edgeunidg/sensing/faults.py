"""Whether a camera's frame is the scene at all."""

from collections.abc import Sequence

from edgeunidg.pictures.captions import MARGIN, without_captions
from edgeunidg.sensing.blank import Cards, cells_of, is_flat
from edgeunidg.sensing.stuck import Repeats
from edgeunidg.streams.sources.crop import Outline
from edgeunidg.types import Fault, Frame

_SMALLEST = 120  # pixels on the shorter side: less is a cut-out, which may well be plain


class Faults:
    """It goes by the middle of the frame, as the captions outlive the picture."""

    def __init__(self) -> None:
        self._repeats, self._cards = Repeats(), Cards()
        self._flat = False

    def of(self, frame: Frame, outlines: Sequence[Outline]) -> Fault:
        """For each frame in turn. If all the regions lie among the captions, what they show counts too."""
        parts = [without_captions(frame.image)]
        if not any(MARGIN < outline.centre[1] < 1 - MARGIN for outline in outlines):
            parts += [outline.cut(frame.image) for outline in outlines]
        stuck = self._repeats.is_stuck(parts, frame.time)
        if min(frame.image.shape[:2]) >= _SMALLEST:
            cells = list(map(cells_of, parts))
            self._flat = all(is_flat(x, was_flat=self._flat) for x in cells)
            if self._cards.is_card(cells[0]) or self._flat:
                return "blank"
        return "stuck" if stuck else None
