"""States, labels, values, statuses and availability, for an MQTT broker."""

import json
import logging
import os
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from edgeunidg.errors import FolderInUse, UserError
from edgeunidg.files import cache_folder, lock_folder
from edgeunidg.secret import Secret
from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.broker import Broker, locate
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.latest import LatestValues
from edgeunidg.streams.sinks.layout import Layout, ids_of
from edgeunidg.streams.sinks.mqtt_commands import CommandTopics, below
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Place, Prediction, Scene, Value

log = logging.getLogger(__name__)


def state_text(state: str | float | None) -> str:
    """A class must not be taken for having no state, by a subscriber or by Home Assistant."""
    if state is None:
        return "unknown"
    if not isinstance(state, str):
        return str(state)
    return f"{state} (class)" if state.lower() in ("none", "unknown", "unavailable") else state


class Publisher(Sink):
    """Class names go in payloads, and never in topics."""

    name = "the MQTT broker"

    def __init__(self, broker: Secret, topic: str | None, password: Secret | None, remote: Remote, site: str) -> None:
        """`site` is what tells it from any other on this host."""
        _, host, port = locate(broker, password)
        self._open = ExitStack()
        self._topic = (topic or self._default_topic(f"{host}-{port}", site)).rstrip("/")
        if not re.fullmatch(r"[^$+#][^+#]{0,999}", self._topic) or not self._topic.isprintable():
            raise UserError(f"{topic!r} cannot be a topic. Give one without +, # or a leading $, such as home/gate.")
        self._changes, self._latest, self._told = Filter(changes_only=True), LatestValues(), dict[Place, object]()
        self._layouts, self._online = dict[str | None, Layout](), dict[str | None, bool]()
        self._remote, self._commands = remote, CommandTopics(remote, (), ())
        self.broker = Broker(broker, password, self._topic)
        self._open.callback(self.broker.close)
        self._tell_availability()

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        before = ids_of(self._layouts.pop(camera, None))
        self._changes.arrange(camera, layout)
        self._clear([(camera, id) for id in before if id not in ids_of(layout)])
        if layout:
            self._layouts[camera] = layout
            self._forget_states([(camera, id) for id in ids_of(layout) if id not in before or not layout.running])
            self._online = self._online | {camera: layout.running and self._online.get(camera, False)}
        else:
            self._online = {other: up for other, up in self._online.items() if other != camera}
            self._retain({f"{camera}/availability": ""} if camera else {})
        self._tell_availability()
        self._listen()

    def clear_deleted(self, places: Iterable[Place]) -> None:
        """Those that have gone while nothing was publishing. Call it before `open`."""
        for camera, id in places:
            self._clear([(camera, id)])
            self._retain({f"{camera}/availability": ""} if camera and not id else {})

    def write(self, item: Scene | Event) -> None:
        if isinstance(item, Scene):  # whatever the filters, and before the label, so that none seems sound that is not
            for p in item.predictions:
                self._retain({below((p.camera, p.region)) + "status": p.status})
                self._tell_state((p.camera, p.region), p.state, p.since)
        elif item.kind == "state" and not item.name:
            self._tell_state((item.camera, item.region), item.state, item.time)
        for value in self._latest.update(item):
            self._tell_value(value)
        for change in self._changes(item):
            if isinstance(change, Prediction):
                place = f"{self._topic}/{below((change.camera, change.region))}"
                told = {f"{place}label": change.label, f"{place}record": json.dumps(change.record())}
                self.broker.retain(told, always=True)
            elif isinstance(change, Event):
                self.broker.publish(f"{self._topic}/event", json.dumps(change.record()))
        if isinstance(item, Scene) or item.kind in ("outage", "failed"):
            self._online[item.camera] = isinstance(item, Scene)
            self._tell_availability()

    def close(self) -> None:
        self._online = dict.fromkeys(self._online, False)
        self._tell_availability()
        self._forget_states([(camera, id) for camera, layout in self._layouts.items() for id in ids_of(layout)])
        self._open.close()

    def _listen(self) -> None:
        regions = {(camera, id): x for camera, own in self._layouts.items() for id, x in own.regions.items()}
        values = [(camera, id) for camera, own in self._layouts.items() for id in own.config.values]
        places = (regions, values) if any(region.remote_teaching for region in regions.values()) else ((), ())
        before, self._commands = self._commands, CommandTopics(self._remote, *places)
        old, new = ({f"{self._topic}/{name}" for name in x.topics} for x in (before, self._commands))
        self.broker.resubscribe(old, new, self._obey)

    def _obey(self, message: MQTTMessage) -> None:
        commands, name = self._commands, message.topic.removeprefix(f"{self._topic}/")
        if name in commands.topics:
            name, reply = commands.answer(name, bytes(message.payload), retained=message.retain)
            self.broker.publish(f"{self._topic}/{name}", json.dumps(reply))

    def _default_topic(self, broker: str, site: str) -> str:
        topic = f"edgeunidg/{socket.gethostname()}"
        with suppress(UserError):  # without a lock, it is taken to be alone
            try:
                self._open.callback(os.close, lock_folder(cache_folder() / "mqtt" / broker, ""))
            except FolderInUse:
                log.warning(
                    "Another process publishes under %s/, so this one uses %s-%s/. Give each its own --mqtt-topic.",
                    *(topic, topic, site),
                )
                return f"{topic}-{site}"
        return topic

    def _tell_value(self, value: Value) -> None:
        place, news = (value.camera, value.name), (value.value, value.status, value.state, value.since, value.unknown)
        if self._told.get(place) != news:
            self._told[place] = news
            self._retain({below(place) + "status": value.status, below(place) + "record": json.dumps(value.record())})
            self._tell_state(place, value.state, value.since)

    def _tell_state(self, place: Place, state: str | float | None, since: float | None) -> None:
        """`since` goes first, so that it is there for whoever acts on the state."""
        when = "" if since is None else str(round(since, 4))
        self._retain({below(place) + "since": when, below(place) + "state": state_text(state)})

    def _forget_states(self, places: Iterable[Place]) -> None:
        """What a run has left on the broker says nothing of the scene once that run has ended."""
        for place in places:
            if value := self._latest.at.pop(place, None):
                self._tell_value(replace(value, state=None, since=None))
            self._tell_state(place, None, None)

    def _clear(self, places: Iterable[Place]) -> None:
        for place in places:
            self._latest.at.pop(place, None)
            self._told.pop(place, None)
            self._retain({below(place) + name: "" for name in ("label", "record", "status", "since", "state")})

    def _tell_availability(self) -> None:
        """Each named camera's, and last that of the whole, which is online while any camera is."""
        online = {f"{camera}/availability": up for camera, up in self._online.items() if camera}
        online["availability"] = any(self._online.values())
        self._retain({name: "online" if up else "offline" for name, up in online.items()})

    def _retain(self, values: Mapping[str, str]) -> None:
        self.broker.retain({f"{self._topic}/{name}": value for name, value in values.items()})
