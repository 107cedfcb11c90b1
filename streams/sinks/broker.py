"""One connection to an MQTT broker."""

import logging
import re
import secrets
import ssl
import sys
import threading
from collections.abc import Callable, Mapping, Set
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from edgeunidg.addresses import Address
from edgeunidg.errors import UserError, first_line
from edgeunidg.secret import Secret, revealed

log = logging.getLogger(__name__)

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_PAUSES_S = 1, 4  # before the next attempt to connect, at first and at most


def locate(broker: Secret, password: Secret | None) -> tuple[Address, str, int]:
    """Its address, host and port."""
    address = Address.parse(broker, password)
    address = replace(address, scheme=address.scheme or "mqtt")
    place = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?/?", address.place)
    if address.scheme not in _PORTS or not place or not 0 < int(place[3] or 1) < 65536:
        raise UserError("--mqtt is no broker's address. Give mqtt://user:password@host:port, or mqtts:// for TLS.")
    if address.passwords and not address.user:
        raise UserError("The broker's password needs a user. Give --mqtt as mqtt://user@host.")
    return address, place[1] or place[2], int(place[3] or _PORTS[address.scheme])


class Broker:
    """Works in paho's own thread, and queues nothing for a dead broker: one that returns gets what is retained."""

    def __init__(self, broker: Secret, password: Secret | None, topic: str) -> None:
        """If the process dies, the broker sets `availability` below this topic to `offline`."""
        self._address, host, port = locate(broker, password)
        self._topic, self._passwords = topic, cycle(self._address.passwords or [None])
        self._retained: dict[str, str | bytes] = {}
        self._subscribed: frozenset[str] = frozenset()
        self._lock, self._answered, self._closing = threading.Lock(), False, False
        self.connected, self.trouble = False, ""
        # A broker ends a connection at once when another comes with its id, so its will cannot come late. No other
        # process may have that id, or the two would throw each other out for ever.
        client = self._client = Client(CallbackAPIVersion.VERSION2, f"edgeunidg{secrets.token_hex(7)}")
        self._use_next_password()
        if self._address.scheme == "mqtts":
            client.tls_set()
        client.will_set(f"{topic}/availability", "offline", retain=True)
        self.subscribe(f"{topic}/availability", self._contradict)
        client.reconnect_delay_set(*_PAUSES_S)
        client.on_connect, client.on_disconnect = self._connected, self._disconnected
        client.on_connect_fail = lambda *_: self._complain(_cause(sys.exc_info()[1], self._address.scheme))
        client.connect_async(host, port, keepalive=15)
        client.loop_start()

    def retain(self, values: Mapping[str, str | bytes], *, always: bool = False) -> None:
        """Publish those that have changed, or `always` all. An empty one clears its topic."""
        with self._lock:
            for topic, value in values.items():
                if always or value != self._retained.get(topic):
                    self._retained[topic] = value
                    self.publish(topic, value, retain=True)

    def repeat(self, *topics: str) -> None:
        """Publish these retained values again, or else all of them."""
        with self._lock:
            for topic in topics or self._retained:
                self.publish(topic, self._retained[topic], retain=True)

    def publish(self, topic: str, value: str | bytes, *, retain: bool = False) -> None:
        payload = value.encode(errors="backslashreplace") if isinstance(value, str) else value
        self._last = self._client.publish(topic, payload, retain=retain)

    def subscribe(self, topic: str, hear: Callable[[MQTTMessage], None]) -> None:
        self._client.message_callback_add(topic, lambda client, data, message: hear(message))
        self._subscribed |= {topic}
        self._client.subscribe(topic, 1)

    def resubscribe(self, before: Set[str], after: Set[str], hear: Callable[[MQTTMessage], None]) -> None:
        """From one set of topics to another, without a gap in those that are in both."""
        for topic in before - after:
            self._subscribed -= {topic}
            self._client.unsubscribe(topic)
            self._client.message_callback_remove(topic)
        for topic in after - before:
            self.subscribe(topic, hear)

    def close(self) -> None:
        self._closing = True
        with suppress(RuntimeError, ValueError, AttributeError):  # not connected, or nothing was published
            self._last.wait_for_publish(1)
        self._client.disconnect()
        stopping = threading.Thread(target=self._client.loop_stop, daemon=True)
        stopping.start()
        stopping.join(1)  # it may be stuck in a connection attempt

    def _contradict(self, message: MQTTMessage) -> None:
        """An earlier run's will has come late, or another process that shares the topic has ended."""
        if message.payload == b"offline" and not message.retain and self._retained.get(message.topic) == "online":
            self.repeat(message.topic)

    def _use_next_password(self) -> None:
        if self._address.user:
            password = next(self._passwords)
            content: Any = None if password is None else revealed(password).encode(errors="surrogateescape")
            self._client.username_pw_set(self._address.user, content)

    def _connected(self, client: Client, data: Any, flags: Any, reason: Any, properties: Any) -> None:
        self._answered = True
        if reason.is_failure:
            self._complain(f"refuses us ({reason})")
            self._use_next_password()
            return
        self.connected, self.trouble = True, ""
        if self._subscribed:
            client.subscribe([(topic, 1) for topic in self._subscribed])
        log.info("Publishing to %s under %s/.", self._address, self._topic)
        self.repeat()

    def _disconnected(self, *_: Any) -> None:
        if not (self._answered or self._closing):
            cure = "If that port uses TLS, give mqtts://" if self._address.scheme == "mqtt" else "Check the port"
            self._complain(f"hangs up without answering. {cure}")
        self.connected = self._answered = False

    def _complain(self, cause: str) -> None:
        if not self.trouble:
            log.warning("The broker %s %s. Prediction goes on, and it will be tried again.", self._address, cause)
        self.trouble = f"The broker {cause}."


def _cause(error: BaseException | None, scheme: str) -> str:
    """paho does not pass its error on, but calls back while it handles it."""
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = error.verify_message.rstrip(".")
        return f"has a certificate that is refused: {reason}. For an authority of your own, set SSL_CERT_FILE"
    if scheme == "mqtts" and isinstance(error, ssl.SSLError | ConnectionResetError):
        return "does not answer in TLS. If that port is a plain one, give mqtt://"
    return "cannot be reached" + (f": {first_line(error).lower()}" if error else "")
