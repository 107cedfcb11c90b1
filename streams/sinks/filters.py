"""Which predictions are worth passing on."""

from collections.abc import Collection, Mapping

from edgeunidg.config import RegionConfig
from edgeunidg.streams.sinks.layout import Layout, ids_of
from edgeunidg.types import Event, Place, Prediction, Scene, Value


class Filter:
    """Events always pass. A change is judged against a region's last label that passed, and an outage forgets that."""

    def __init__(self, regions: Mapping[Place, RegionConfig] | None = None, *, changes_only: bool = False) -> None:
        self._regions, self._changes_only = regions or {}, changes_only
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

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        others = {place: config for place, config in self._regions.items() if place[0] != camera}
        self._regions = others | ({(camera, id): x for id, x in layout.regions.items()} if layout else {})
        self.forget(camera, but=ids_of(layout) if layout and layout.running else ())

    def forget(self, camera: str | None, but: Collection[str | None] = ()) -> None:
        """Let that camera's next labels pass."""
        for told in (self._labels, self._values, self._states):
            for place in [place for place in told if place[0] == camera and place[1] not in but]:
                del told[place]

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
