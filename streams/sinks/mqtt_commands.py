"""Teaching over MQTT, which lets a door contact or a till teach."""

import logging
from collections.abc import Iterable
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.streams.remote import CHANGING, Remote, parse_fields
from edgeunidg.types import Place

log = logging.getLogger(__name__)

# The field that a payload gives if it is not JSON.
_PLAIN = {"teach": "label", "withdraw": "id", "add-class": "label", "delete-class": "label", "set-reading": "reading"}


def below(place: Place) -> str:
    """What a place adds to the topics."""
    return "".join(f"{name}/" for name in place if name)


class CommandTopics:
    """Each command has a topic for the site, each camera and each region, without the prefix. A value has one too."""

    def __init__(self, remote: Remote, places: Iterable[Place], values: Iterable[Place]) -> None:
        self._remote = remote
        levels = {level for camera, region in places for level in ((None, None), (camera, None), (camera, region))}
        self.topics = {below(place) + command: (place, command) for place in levels for command in CHANGING}
        self.topics |= {below(place) + "set-reading": (place, "set-reading") for place in values}

    def answer(self, topic: str, payload: bytes, *, retained: bool) -> tuple[str, dict[str, Any]]:
        """The topic of the reply, and the reply."""
        place, command = self.topics[topic]
        try:
            if retained:
                raise UserError("A retained message is about some earlier moment. Publish it without retain.")
            keys = "camera", "name" if command == "set-reading" else "region"
            named = {key: name for key, name in zip(keys, place, strict=True) if name}
            reply = self._remote(command, {"who": "mqtt"} | _fields(command, payload) | named)
        except UserError as error:
            log.warning("The MQTT message to %s was refused. %s", topic, error)
            reply = {"error": str(error)}
        return below(place) + "reply", {"command": command, **reply}


def _fields(command: str, payload: bytes) -> dict[str, Any]:
    try:
        text = payload.decode("utf-8-sig").strip()
    except UnicodeDecodeError as error:
        raise UserError("The payload is not UTF-8. Send a label as text.") from error
    return parse_fields(payload) if text.startswith("{") else {_PLAIN[command]: text} if command in _PLAIN else {}
