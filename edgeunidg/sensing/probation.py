"""Keeping nothing that is learnt from a stretch of unfamiliar pictures, unless they have come to stay.

No measure of one picture tells thick fog from a wall, and adaptation makes both look familiar. But fog must be
learnt. So such pictures are learnt from on probation, and all of it is undone when the familiar ones come back.
"""

from collections import deque
from collections.abc import Sequence
from statistics import fmean

from edgeunidg.backends.base import Backend
from edgeunidg.sensing.assessment import Assessment
from edgeunidg.state.format import Tensors

_NEWEST = 16  # images
_SHARE, _FEW = 1 / 3, 3  # of the regions: beyond either, it is the camera that has changed
_DROP = 0.55  # in strangeness, which says that the familiar pictures are back
_USUAL = 1.1  # taken for the strangeness of a stretch that began before a restart
_BRIEF = 64  # images: so few do no harm, and an odd object is often in view that long
_SETTLED = 256  # frames, of a stream that has become familiar without such a drop


class Probation:
    def __init__(self, fallback: Tensors | None = None) -> None:
        self.fallback = fallback
        """The state from before the stretch, while it lasts."""
        self._regions, self._calm = 1, 0
        self._flags, self._newest = deque[bool](), deque[float]()
        self._stretch: deque[float] = deque([_USUAL] * _BRIEF if fallback else [], maxlen=_SETTLED)

    def admit(self, assessments: Sequence[Assessment], regions: int) -> list[bool]:
        """Which pictures of consecutive frames, with so many regions each, may be learnt from.

        Regions that share an adapter are one stream to it, in which a still scene would seem to change.
        """
        self._regions = regions
        self._flags, self._newest = deque(self._flags, regions), deque(self._newest, max(_NEWEST, regions))
        return [
            x.is_scene and self._allows(x.strangeness, x.status == "unfamiliar") and (x.look.changed or regions == 1)
            for x in assessments
        ]

    def _allows(self, strangeness: float, unfamiliar: bool) -> bool:
        """Whether the next image may be learnt from. A few unfamiliar regions among many never are."""
        self._flags.append(unfamiliar)
        self._newest.append(strangeness)
        if general := sum(self._flags) > min(_SHARE * self._regions, _FEW):
            self._stretch.append(strangeness)
        self._calm = 0 if general else self._calm + 1
        return general or not unfamiliar

    def review(self, backend: Backend) -> int:
        """Call it before the backend learns. Returns how many steps were undone."""
        if not self._stretch or backend.progress().busy:
            return 0
        before = self.fallback = self.fallback or backend.state()
        calm, brief = 2 * self._calm >= max(_NEWEST, self._regions), len(self._stretch) < _BRIEF
        back = calm and not brief and fmean(self._newest) < fmean(self._stretch) - _DROP
        steps = backend.progress().steps
        if back:
            backend.restore({**before, **{name: x for name, x in backend.state().items() if name.startswith("shift.")}})
        if back or (calm and brief) or self._calm > _SETTLED * self._regions:
            self.fallback = None
            self._stretch.clear()
        return steps - backend.progress().steps
