"""Reading a time that a user has typed."""

from contextlib import suppress
from datetime import datetime

from edgeunidg.errors import UserError


def parse_time(text: str, option: str, others: str) -> float:
    """The Unix time of an ISO date or time, which is local unless it has an offset. `option` may also be `others`."""
    with suppress(ValueError, OverflowError):
        if (when := datetime.fromisoformat(text.strip().replace("Z", "+00:00")).timestamp()) >= 0:
            return when
    raise UserError(f"{option} is {text!r}. Give a date or a time from 1970 on, as in '2025-03-30 08:00', or {others}.")
