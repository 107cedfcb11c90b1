"""What the page's server and the broker's client know of teaching."""

import json
from collections.abc import Mapping
from typing import Any, Protocol

from edgeunidg.errors import UserError

ABOUT_CLASSES = ("add-class", "rename-class", "delete-class", "restore-class")
CHANGING = ("teach", "withdraw", "retrain", "revert", "accept-view", "set-reading", *ABOUT_CLASSES)
LISTING = ("questions", "examples")


class Remote(Protocol):
    """Both raise `UserError` for a request that cannot be met."""

    def __call__(self, command: str, fields: Mapping[str, Any]) -> dict[str, Any]: ...

    def picture(self, id: str) -> bytes:
        """A question or an example, as a PNG."""


def parse_fields(content: bytes, most_bytes: int = 10_000) -> dict[str, Any]:
    try:
        fields = json.loads(content or b"{}") if len(content) <= most_bytes else None
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        raise UserError('That is not a short JSON object. Send one such as {"label": "open"}.')
    return fields
