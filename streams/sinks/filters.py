"""Which predictions are worth passing on."""

from collections.abc import Mapping

from edgeunidg.config import RegionConfig
from edgeunidg.types import Event, Place, Prediction, Scene, Value


class Filter:
    """Events always pass. A change is judged against a region's last label that passed, and an outage forgets that."""

    def __init__(self, regions: Mapping[Place, RegionConfig], *, changes_only: bool = False) -> None:
        self._regions, self._changes_only = regions, changes_only
        self._labels: dict[Place, str] = {}
        self._states: dict[Place, str | None] = {}
        self._values: dict[Place, object] = {}

    def __call__(self, item: Scene | Event) -> list[Prediction | Value | Event]:
        if isinstance(item, Scene):
            predictions = [told for prediction in item.predictions if (told := self._told(prediction))]
            return [*predictions, *filter(self._is_news, item.values)]
        if item.kind == "outage":
            self.forget(item.camera)
        return [item]

    def forget(self, camera: str | None) -> None:
        """Let that camera's next labels pass."""
        self._labels = {place: label for place, label in self._labels.items() if place[0] != camera}
        self._values = {place: told for place, told in self._values.items() if place[0] != camera}
        self._states = {place: state for place, state in self._states.items() if place[0] != camera}

    def _is_news(self, value: Value) -> bool:
        """A value follows `changes-only` if all of its camera's regions do."""
        place, now = (value.camera, value.name), (value.value, value.status, value.state)
        same, self._values[place] = self._values.get(place) == now, now
        own = (config.changes_only for (camera, _), config in self._regions.items() if camera == value.camera)
        return not (same and (self._changes_only or all(own)))

    def _told(self, prediction: Prediction) -> Prediction | Event | None:
        """A change of state is never left out. If its prediction is, an event tells it."""
        place = prediction.camera, prediction.region
        changed, self._states[place] = self._states.get(place) != prediction.state, prediction.state
        if self._passes(prediction):
            return prediction
        return Event.of_state(prediction.state, prediction.frame, place) if changed else None

    def _passes(self, prediction: Prediction) -> bool:
        place = prediction.camera, prediction.region
        config, same = self._regions[place], self._labels.get(place) == prediction.label
        if prediction.confidence < config.min_confidence or (same and (self._changes_only or config.changes_only)):
            return False
        self._labels[place] = prediction.label
        return True
