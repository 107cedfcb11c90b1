"""Labels, statuses and availability, for an MQTT broker."""

import json
import logging
import re
import socket
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edgeunidg.config import RegionConfig
from edgeunidg.errors import UserError
from edgeunidg.streams.passwords import Address
from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.filters import Filter
from edgeunidg.streams.sinks.mqtt_commands import CommandTopics, below
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Place, Prediction, Scene

log = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Publisher(Sink):
    """Publishes from paho's own thread, and queues nothing for a dead broker: one that returns gets the present state.

    Class names go in payloads, and never in topics.
    """

    name = "the MQTT broker"

    def __init__(
        self, broker: str, topic: str | None, password: str | None, regions: Mapping[Place, RegionConfig]
    ) -> None:
        address = self._address = Address.parse(broker if "://" in broker else f"mqtt://{broker}", password)
        place = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?/?", address.place)
        if address.scheme not in _PORTS or not place or not 0 < int(place[3] or 1) < 65536:
            raise UserError("--mqtt is no broker's address. Give mqtt://user:password@host:port, or mqtts:// for TLS.")
        if address.passwords and not address.user:
            raise UserError("The broker's password needs a user. Give --mqtt as mqtt://user@host.")
        self._topic = (topic or f"edgeunidg/{socket.gethostname()}").rstrip("/")
        if not re.fullmatch(r"[^$+#][^+#]{0,999}", self._topic) or not self._topic.isprintable():
            raise UserError(f"{topic!r} cannot be a topic. Give one without +, # or a leading $, such as home/gate.")
        self._passwords: list[str | None] = [*address.passwords] or [None]
        self._changes = Filter(regions, changes_only=True)
        self._online = dict.fromkeys((camera for camera, _ in regions), False)
        self._retained = self._availability()
        self._places = list(regions)
        self._commands: CommandTopics | None = None
        self._lock, self._complained = threading.Lock(), False
        client = self._client = Client(CallbackAPIVersion.VERSION2)
        if address.user:
            client.username_pw_set(address.user, self._passwords[0])
        if address.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{self._topic}/availability", "offline", retain=True)
        client.reconnect_delay_set(1, 4)
        client.on_connect, client.on_message = self._connected, self._received
        client.on_connect_fail = lambda *_: self._complain("cannot be reached")
        client.connect_async(place[1] or place[2], int(place[3] or _PORTS[address.scheme]), keepalive=15)
        client.loop_start()

    def listen(self, remote: Remote) -> None:
        self._commands = CommandTopics(remote, self._places)
        self._subscribe()

    def write(self, item: Scene | Event) -> None:
        if isinstance(item, Scene):  # whatever the filters, and before the label, so that none seems sound that is not
            statuses = {below((p.camera, p.region)) + "status": p.status for p in item.predictions}
            self._retain({name: status for name, status in statuses.items() if status != self._retained.get(name)})
        for change in self._changes(item):
            if isinstance(change, Prediction):
                place = below((change.camera, change.region))
                self._retain({f"{place}label": change.label, f"{place}record": json.dumps(change.record())})
            else:
                self._publish("event", json.dumps(change.record()), retain=False)
        if isinstance(item, Scene) or item.kind in ("outage", "failed"):
            self._online[item.camera] = isinstance(item, Scene)
            self._retain({name: state for name, state in self._availability().items() if state != self._retained[name]})

    def _availability(self) -> dict[str, str]:
        """Each named camera's, and last that of the whole, which is online while any camera is."""
        online = {f"{camera}/availability": up for camera, up in self._online.items() if camera}
        online["availability"] = any(self._online.values())
        return {name: "online" if up else "offline" for name, up in online.items()}

    def close(self) -> None:
        self._online = dict.fromkeys(self._online, False)
        with suppress(RuntimeError, ValueError):  # not connected
            self._retain(self._availability())[-1].wait_for_publish(1)
        self._client.disconnect()
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopping.start()
        stopping.join(1)  # it may be stuck in a connection attempt

    def _retain(self, values: dict[str, str]) -> list[Any]:
        with self._lock:
            self._retained.update(values)
            return [self._publish(name, value, retain=True) for name, value in values.items()]

    def _publish(self, name: str, value: str, *, retain: bool) -> Any:
        return self._client.publish(f"{self._topic}/{name}", value.encode(errors="backslashreplace"), retain=retain)

    def _connected(self, client: Client, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._complain(f"refuses us ({reason})")
            if self._address.user:
                self._passwords.append(self._passwords.pop(0))
                client.username_pw_set(self._address.user, self._passwords[0])
            return
        self._complained = False
        self._subscribe()
        log.info("Publishing to %s under %s/.", self._address, self._topic)
        with self._lock:
            for name, value in self._retained.items():
                self._publish(name, value, retain=True)

    def _subscribe(self) -> None:
        if self._commands:
            self._client.subscribe([(f"{self._topic}/{name}", 1) for name in self._commands.topics])

    def _received(self, client: Client, data: Any, message: Any) -> None:
        name = message.topic.removeprefix(f"{self._topic}/")
        if self._commands and name in self._commands.topics:
            name, reply = self._commands.answer(name, message.payload, retained=message.retain)
            self._publish(name, json.dumps(reply), retain=False)

    def _complain(self, trouble: str) -> None:
        if not self._complained:
            log.warning("The broker %s %s. Prediction goes on, and it will be tried again.", self._address, trouble)
        self._complained = True
