"""Showing pictures, and taking their labels."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.studio.subject import Subject
from edgeunidg.studio.timeline import Timeline
from edgeunidg.teaching.examples import as_label
from edgeunidg.teaching.pictures import Picture, kept
from edgeunidg.types import Example, Origin

_SHOWN_BYTES = 100_000_000


def described(picture: Picture | Example) -> dict[str, Any]:
    origin, label = picture.origin, picture.label if isinstance(picture, Example) else None
    about = {"region": origin.region, "time": origin.time, "who": origin.who}
    return {"id": picture.id, "label": label, **about, "by_model": isinstance(picture, Example) and picture.by_model}


class Labelling:
    """It holds on to what it has shown, so that a label finds the very picture that the person saw."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline, self._shown, self._lock = timeline, dict[str, Picture](), threading.Lock()

    def show(self, pictures: Iterable[Picture]) -> list[dict[str, Any]]:
        with self._lock:
            new = {picture.id: picture for picture in pictures}
            self._shown = {id: picture for id, picture in self._shown.items() if id not in new} | new
            excess = sum(picture.image.nbytes for picture in self._shown.values()) - _SHOWN_BYTES
            while excess > 0:
                excess -= self._shown.pop(next(iter(self._shown))).image.nbytes
        return list(map(described, new.values()))

    def groups(self, subject: Subject) -> list[dict[str, Any]]:
        """The waiting pictures by likeness, or by the model's guess if there is one. Audits stand apart, unguessed."""
        if subject.gatherer:
            return [{"audit": False, "guess": None, "pictures": self.show(x)} for x in subject.gatherer.grouped()]
        found = defaultdict(list)
        for picture in sorted(subject.waiting(), key=lambda picture: not picture.origin.audit):
            found[picture.origin.audit, None if picture.origin.audit else picture.origin.predicted].append(picture)
        return [{"audit": audit, "guess": guess, "pictures": self.show(x)} for (audit, guess), x in found.items()]

    def picture(self, subject: Subject, id: str) -> Picture:
        found = self._find(subject, id)
        return Picture.read(found.path) if isinstance(found, Example) else found

    def label(self, subject: Subject, labels: Mapping[str, str | None]) -> dict[str, str | None]:
        """Returns the labels that would undo it."""
        found = [(self._find(subject, id), None if x is None else as_label(x)) for id, x in labels.items()]
        before: dict[str, str | None] = {}
        for picture, label in found:
            if label is None:  # kept, so that this too can be undone
                self.show([copy := self.picture(subject, picture.id)])
                id = copy.id
            else:
                id = picture.id
            try:
                before.setdefault(id, subject.label(picture, label))
            except UserError as error:
                raise UserError(f"{error} {len(before)} of the {len(found)} pictures were labelled.") from error
        return before

    def upload(self, subject: Subject, name: str, content: bytes, label: str) -> dict[str, str | None]:
        picture = Picture(kept(read_image(name, content)), Origin(time.time(), source=name))
        return {picture.id: subject.label(picture, as_label(label))}

    def _find(self, subject: Subject, id: str) -> Picture | Example:
        if found := subject.examples().get(id) or self._shown.get(id) or self._timeline.picture(id, subject.places):
            return found
        raise UserError("That picture is no longer kept. Load the pictures again.")
