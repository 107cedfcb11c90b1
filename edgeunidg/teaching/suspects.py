"""Which examples probably have the wrong label."""

from collections import Counter
from typing import NamedTuple

from edgeunidg.teaching.snapshot import Snapshot

_FEWEST = 3  # examples of a class. With fewer, the others say little about what belongs to it
_SURE = 0.8


class Doubt(NamedTuple):
    """What a head that was fitted without an example makes of it."""

    size: float
    """The probability that it gives to the other classes."""
    looks_like: str | None
    """The class that it probably belongs to, if that is another."""


def doubts(snapshot: Snapshot) -> dict[str, Doubt]:
    """By id, for the newest examples, which the head has left out one at a time."""
    if not snapshot.head:
        return {}
    left_out, sizes, found = snapshot.head.left_out, Counter(x.label for x in snapshot.counted), {}
    for example, own, row in zip(
        snapshot.counted[::-1], left_out.labels[::-1], left_out.probabilities[::-1], strict=False
    ):
        wrong = row.argmax() != own and row.max() >= _SURE and sizes[example.label] >= _FEWEST
        found[example.id] = Doubt(1 - float(row[own]), snapshot.known[row.argmax()] if wrong else None)
    return found
