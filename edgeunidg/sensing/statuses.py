"""Telling that a region's status has changed."""

from edgeunidg.types import Event, Prediction

_UNSURE_FRAMES = 5
_MEANINGS = {
    "ok": "all is well again",
    "unsure": "the model is not confident",
    "unfamiliar": "the picture is unlike the training images and the examples",
    "blank": "the picture is blank, or the camera is covered",
    "stuck": "the camera gives the same frame again and again",
    "damaged": "a part of the picture was lost on its way",
    "view-lost": "the camera no longer shows the view that was set up",
    "untaught": "it needs an example of at least two classes",
    "not-finite": "the model's output has overflowed",
}


class StatusChanges:
    """One region's. Confidence comes and goes by the frame, so a change between `ok` and `unsure` must last a few."""

    def __init__(self, *, unsure: bool) -> None:
        """Without `unsure`, that status counts as `ok`."""
        self._unsure, self._told, self._waited = unsure, "ok", 0

    def event(self, prediction: Prediction) -> Event | None:
        status, frame = prediction.status, prediction.frame
        status = "ok" if status == "unsure" and not self._unsure else status
        self._waited = 0 if status == self._told else self._waited + 1
        if self._waited < (_UNSURE_FRAMES if {status, self._told} == {"ok", "unsure"} else 1):
            return None
        self._told, self._waited = status, 0
        place = prediction.camera, prediction.region
        return Event("status", _MEANINGS[status], frame.index, frame.time, frame.source, *place, status)
