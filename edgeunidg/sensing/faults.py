"""Whether a camera's frame is the scene at all. Only here is a picture found blank or stuck."""

from collections.abc import Sequence

from edgeunidg.pictures.captions import MARGIN, without_captions
from edgeunidg.sensing.blank import Cards, cells_of, is_flat, is_one_colour
from edgeunidg.sensing.stuck import Recurrences, Repeats
from edgeunidg.streams.sources.crop import WHOLE, Outline
from edgeunidg.streams.sources.fingerprints import Fingerprint
from edgeunidg.types import Fault, Frame, Pixels

_SMALLEST = 120  # pixels on the shorter side: less is a cut-out


class Faults:
    """It goes by the middle of the frame, as the captions outlive the picture."""

    def __init__(self) -> None:
        self._repeats, self._recurrences, self._cards = Repeats(), Recurrences(), Cards()
        self._flat = False

    def of(self, frame: Frame, outlines: Sequence[Outline], keyframe: Fingerprint | None = None) -> Fault:
        """For each frame in turn. If all the regions lie among the captions, what they show counts too."""
        image = frame.image
        parts = [without_captions(image)]
        if not any(MARGIN < outline.centre[1] < 1 - MARGIN for outline in outlines):
            parts += [outline.cut(image) for outline in outlines]
        cells = list(map(cells_of, parts))
        if keyframe:
            stuck = self._recurrences.is_stuck(cells, keyframe, frame.time)
        else:
            stuck = self._repeats.is_stuck(parts, frame.time)
        if min(image.shape[:2]) < _SMALLEST:
            blank = is_one_colour(image)
        else:
            self._flat = all(is_flat(x, was_flat=self._flat) for x in cells)
            blank = self._cards.is_card(image, cells[0], [x.box for x in outlines if x.box != WHOLE]) or self._flat
        return "blank" if blank else "stuck" if stuck else None

    @staticmethod
    def of_region(cutout: Pixels) -> Fault:
        """In a frame that has no fault."""
        return "blank" if is_one_colour(cutout) else None

    def of_pictures(self, pictures: Sequence[Frame]) -> list[Fault]:
        """Of one moment. One alone is taken for a camera's frame, and several for its regions."""
        if len(pictures) == 1:
            return [self.of(pictures[0], [Outline(WHOLE)]) or self.of_region(pictures[0].image)]
        stuck = bool(pictures) and self._repeats.is_stuck([x.image for x in pictures], pictures[0].time)
        return ["stuck" if stuck else self.of_region(x.image) for x in pictures]
