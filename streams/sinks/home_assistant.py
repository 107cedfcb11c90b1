"""Each camera as a device in Home Assistant, through its MQTT discovery. docs/api.md has the entities."""

import json
import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from typing import Any, NamedTuple

from paho.mqtt.client import MQTTMessage

from edgeunidg.config import RegionConfig, ValueConfig
from edgeunidg.errors import UserError
from edgeunidg.files import short_hash
from edgeunidg.pictures.resize import jpeg
from edgeunidg.secret import Secret
from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.broker import Broker
from edgeunidg.streams.sinks.device_classes import device_class, state_class
from edgeunidg.streams.sinks.latest import LatestValues
from edgeunidg.streams.sinks.layout import Layout, ids_of, unchanged
from edgeunidg.streams.sinks.mqtt import state_text
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import STATUSES, Event, Place, Prediction, Scene

log = logging.getLogger(__name__)

_CONFIDENCE_S, _PICTURE_S, _SAME_PICTURE_S = 5.0, 1.0, 60.0
_PICTURE_SIDE = 480
_CHOICE, _ASIDE = {"platform": "sensor", "device_class": "enum"}, {"entity_category": "diagnostic"}
Components = dict[str, dict[str, Any]]


class _Told(NamedTuple):
    state: tuple[str | None, str] | None = None
    time: float = 0.0


class HomeAssistant(Sink):
    """It has a connection and topics of its own, so that its last will speaks for this site alone."""

    name = "Home Assistant"
    slow = False

    def __init__(self, broker: Secret, password: Secret | None, prefix: str, remote: Remote, site: str) -> None:
        self._prefix, self._remote, self._id, self._topic = prefix, remote, f"edgeunidg_{site}", f"edgeunidg/{site}"
        self._layouts, self._latest, self._opened = dict[str | None, Layout](), LatestValues(), False
        self._taught: dict[str, Place] = {}  # by command topic
        self._announced: dict[str | None, list[list[str]]] = {}
        self._configs: dict[str, dict[str, Any]] = {}  # by discovery topic, as the broker last had them
        self._states, self._pictures, self._lock = dict[Place, _Told](), dict[Place, _Told](), threading.RLock()
        self._broker = Broker(broker, password, self._topic)

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        with self._lock:
            before = self._layouts.get(camera)
            if layout:
                self._layouts[camera] = layout
            else:
                del self._layouts[camera]
            for id in set(ids_of(before)) - unchanged(before, layout):
                for told in (self._states, self._pictures, self._latest.at):
                    told.pop((camera, id), None)
            taught = [(key, id) for key, x in self._layouts.items() for id in x.models if x.regions[id].remote_teaching]
            earlier, self._taught = self._taught, {f"{self._at(place)}/teach": place for place in taught}
            self._broker.resubscribe(earlier.keys(), self._taught.keys(), self._teach)
            if self._opened:
                self._announce(camera, again=True)
                if layout and not layout.running:
                    self._tell_availability(camera, online=False)

    def open(self) -> None:
        self._opened = True
        self._broker.subscribe(f"{self._prefix}/device/+/config", self._heard_config)
        self._broker.subscribe(f"{self._prefix}/status", self._heard_status)
        for camera in self._layouts:
            self._tell_availability(camera, online=False)
        self._broker.retain({f"{self._topic}/availability": "online"})
        for camera in self._layouts:
            self._announce(camera)

    def write(self, item: Scene | Event) -> None:
        if isinstance(item, Scene) and item.predictions:
            self._announce(item.camera)
            for prediction in item.predictions:
                self._tell(prediction)
        for value in self._latest.update(item):
            content = {"value": value.state, "status": value.status}
            self._broker.retain({f"{self._at((value.camera, value.name))}/state": json.dumps(content)})
        if isinstance(item, Scene) or item.kind in ("outage", "failed"):
            self._tell_availability(item.camera, online=isinstance(item, Scene))

    def close(self) -> None:
        self._broker.retain({f"{self._topic}/availability": "offline"})
        self._broker.close()

    def _tell(self, p: Prediction) -> None:
        place, now, state = (p.camera, p.region), time.monotonic(), (p.state, p.status)
        told, shown = self._states.get(place, _Told()), self._pictures.get(place, _Told())
        if told.state != state or now - told.time > _CONFIDENCE_S:
            self._states[place] = _Told(state, now)
            label = p.state and state_text(p.state)
            content = {"label": label, "confidence": round(100 * p.confidence), "status": p.status}
            self._broker.retain({f"{self._at(place)}/state": json.dumps(content)})
        if not shown.state or now - shown.time > (_SAME_PICTURE_S if shown.state == state else _PICTURE_S):
            self._pictures[place] = _Told(state, now)
            self._broker.retain({f"{self._at(place)}/picture": jpeg(p.frame.image, _PICTURE_SIDE)})

    def _tell_availability(self, camera: str | None, *, online: bool) -> None:
        if self._layouts[camera].regions:
            self._broker.retain({self._availability(camera): "online" if online else "offline"})

    def _announce(self, camera: str | None, *, again: bool = False) -> None:
        with self._lock:
            layout, topic = self._layouts.get(camera), self._config_topic(camera)
            if not (layout and layout.regions):
                return self._withdraw(topic)
            if not layout.running:  # its classes are not known, so its entities can only go
                left = tuple(f"{short_hash(id)}_" for id in ids_of(layout))
                if config := self._configs.get(topic):
                    kept = {key: x for key, x in config["components"].items() if key.startswith(left)}
                    self._configure(topic, config | {"components": kept})
                return
            options = [self._options((camera, id)) for id in layout.regions]
            if options == self._announced.get(camera) and not again:
                return
            self._announced[camera], name = options, layout.config.name or camera or "Camera"
            config = {
                "device": {"identifiers": [self._device(camera)], "name": name, "model": "edgeunidg"},
                "origin": {"name": "edgeunidg", "sw_version": version("edgeunidg")},
                "availability": [{"topic": f"{self._topic}/availability"}, {"topic": self._availability(camera)}],
                "availability_mode": "all",
                "components": {key: x for id in ids_of(layout) for key, x in self._entities((camera, id)).items()},
            }
            self._configure(topic, config)

    def _configure(self, topic: str, config: dict[str, Any]) -> None:
        before, components = self._configs.get(topic, {}), config["components"]
        gone = {key: x for key, x in before.get("components", {}).items() if key not in components}
        if gone:  # an entity is removed by naming only its platform, once
            removals = {key: {"platform": x["platform"]} for key, x in gone.items()}
            self._broker.retain({topic: json.dumps(config | {"components": components | removals})})
            self._clear(_topics(before) - _topics(config))
        self._configs[topic] = config
        self._broker.retain({topic: json.dumps(config)})

    def _withdraw(self, topic: str) -> None:
        if config := self._configs.pop(topic, None):
            self._broker.retain({topic: ""}, always=True)
            self._clear(_topics(config) - {f"{self._topic}/availability"})

    def _clear(self, topics: Iterable[str]) -> None:
        self._broker.retain({topic: "" for topic in topics if topic.startswith(f"{self._topic}/")})

    def _entities(self, place: Place) -> Components:
        (camera, id), layout = place, self._layouts[place[0]]
        own = layout.regions[id] if id in layout.regions else layout.config.values[str(id)]
        entities = self._of_value(place, own) if isinstance(own, ValueConfig) else self._of_region(place, own)
        entities["status"] = {**_CHOICE, "options": STATUSES, **_ASIDE, **self._reading(place, "status")}
        return {
            (key := f"{short_hash(id)}_{kind}"): entity
            | {"unique_id": f"{self._device(camera)}_{key}", "name": _title(own.name or id, kind)}
            for kind, entity in entities.items()
        }

    def _of_region(self, place: Place, region: RegionConfig) -> Components:
        at, options, reading = self._at(place), self._options(place), partial(self._reading, place)
        entities: Components = {
            "state": {**_CHOICE, "options": options, **reading("label")},
            "confidence": {"platform": "sensor", "unit_of_measurement": "%", **_ASIDE, **reading("confidence")},
            "picture": {"platform": "image", "image_topic": f"{at}/picture", "content_type": "image/jpeg"},
        }
        if region.remote_teaching:
            teaching = {"platform": "select", "options": options, "command_topic": f"{at}/teach"}
            entities["teach"] = {**teaching, "entity_category": "config", **reading("label")}
        return entities

    def _of_value(self, place: Place, value: ValueConfig) -> Components:
        kind = {
            "state_class": state_class(value),
            "device_class": device_class(value),
            "unit_of_measurement": value.unit,
            "suggested_display_precision": value.decimals,
        }
        given = {key: x for key, x in kind.items() if x is not None}
        return {"state": {"platform": "sensor", **given, **self._reading(place, "value")}}

    def _reading(self, place: Place, field: str) -> dict[str, str]:
        return {"state_topic": f"{self._at(place)}/state", "value_template": f"{{{{ value_json.{field} }}}}"}

    def _heard_config(self, message: MQTTMessage) -> None:
        """What an earlier run left on the broker tells which regions, values and cameras have been deleted since."""
        if not (message.retain and message.topic.startswith(f"{self._prefix}/device/{self._id}_")):
            return
        with self._lock, suppress(ValueError, LookupError, TypeError, AttributeError):  # it is not as we wrote it
            cameras = {self._config_topic(camera): camera for camera in self._layouts}
            config = json.loads(message.payload)
            found = {key: x for key, x in config["components"].items() if x["platform"] and len(x) > 1}
            known = self._configs.get(message.topic, {}).get("components", {})
            self._configs[message.topic] = config | {"components": found | known}
            if message.topic in cameras:
                self._announce(cameras[message.topic], again=True)
            else:
                self._withdraw(message.topic)

    def _teach(self, message: MQTTMessage) -> None:
        with self._lock:
            if not (place := self._taught.get(message.topic)):
                return
            chosen = message.payload.decode(errors="replace")
            label = next((name for name in self._names(place) if state_text(name) == chosen), None)
        try:
            if message.retain or label is None:
                raise UserError("It is retained, or names no class.")
            self._remote("teach", {"camera": place[0], "region": place[1], "label": label, "who": "Home Assistant"})
        except UserError as error:
            log.warning("A label from Home Assistant was refused. %s", error)

    def _heard_status(self, message: MQTTMessage) -> None:
        if message.payload == b"online":  # Home Assistant has started again
            self._broker.repeat()

    def _names(self, place: Place) -> list[str]:
        return list(self._layouts[place[0]].models[place[1]].classes())

    def _options(self, place: Place) -> list[str]:
        return list(map(state_text, self._names(place)))

    def _at(self, place: Place) -> str:
        return f"{self._topic}/{short_hash(place)}"

    def _availability(self, camera: str | None) -> str:
        return f"{self._topic}/{short_hash(camera)}/availability"

    def _device(self, camera: str | None) -> str:
        return f"{self._id}_{short_hash(camera)}"

    def _config_topic(self, camera: str | None) -> str:
        return f"{self._prefix}/device/{self._device(camera)}/config"


def _topics(config: dict[str, Any]) -> set[str]:
    """Those that a device reads."""
    own = {str(x.get("state_topic") or x.get("image_topic")) for x in config.get("components", {}).values()}
    return own | {str(x["topic"]) for x in config.get("availability", ())}


def _title(region: str | None, kind: str) -> str:
    return kind.capitalize() if region is None else region if kind == "state" else f"{region} {kind}"
