"""Local time: reading it, writing it, and cutting it into hours and days."""

import re
import time
from datetime import date, datetime, timedelta

from edgeunidg.times import parse_time

_SECONDS = {"m": 60, "h": 3600, "d": 86400}


def moment(text: str, option: str) -> float:
    """A date, a time, `today`, `yesterday`, or so long ago, as in 90m, 24h or 7d."""
    if text in ("today", "yesterday"):
        return _midnight(date.today() - timedelta(text == "yesterday"))
    if ago := re.fullmatch(r"([0-9]{1,4})([mhd])", text):
        return time.time() - int(ago[1]) * _SECONDS[ago[2]]
    return parse_time(text, option, "today, yesterday, 24h or 7d")


def local(when: float) -> str:
    """With its offset, which tells the two 02:30 of an autumn night apart."""
    return datetime.fromtimestamp(int(when)).astimezone().isoformat()


def periods(start: float, end: float, by: str | None) -> list[float]:
    """The edges of each local `hour` or `day` between two times. A day may have 23 or 25 hours."""
    edges = [start]
    while by and (edge := _next_hour(edges[-1]) if by == "hour" else _next_day(edges[-1])) < end:
        edges.append(edge)
    return [*edges, end]


def _next_hour(when: float) -> float:
    now = time.localtime(when)
    return float(int(when) + 3600 - 60 * now.tm_min - now.tm_sec)


def _next_day(when: float) -> float:
    return _midnight(date.fromtimestamp(when) + timedelta(1))


def _midnight(day: date) -> float:
    return datetime(day.year, day.month, day.day).timestamp()
