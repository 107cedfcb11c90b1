"""Which examples may have the wrong label.

A slip of the hand and a right label for a rare look are alike to the head, so only a person can tell them apart. Until
then the example counts in full, and the doubt that it casts leaves labels `unsure`.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.types import Example

_FEWEST = 3  # examples of a class. With fewer, the others say little about what belongs to it
_SURE = 0.98  # right labels for hard pictures often come near this


class Doubt(NamedTuple):
    """What a head that was fitted without an example makes of it."""

    size: float
    """The probability that it gives to the other classes."""
    looks_like: str | None
    """The class that it probably belongs to, if that is another."""


def doubts(snapshot: Snapshot, confirmed: Collection[str]) -> dict[str, Doubt]:
    """By id, for the newest examples, which the head has left out one at a time, and nobody has `confirmed`."""
    if not snapshot.head:
        return {}
    left_out, sizes, found = snapshot.head.left_out, Counter(x.label for x in snapshot.counted), {}
    for example, own, row in zip(
        snapshot.counted[::-1], left_out.labels[::-1], left_out.probabilities[::-1], strict=False
    ):
        if example.id not in confirmed:
            wrong = row.argmax() != own and row.max() >= _SURE and sizes[example.label] >= _FEWEST
            found[example.id] = Doubt(1 - float(row[own]), snapshot.known[row.argmax()] if wrong else None)
    return found


def suspects(snapshot: Snapshot, confirmed: Collection[str]) -> list[tuple[Example, str]]:
    """People's examples that look like another class, each with that class."""
    found = [(snapshot.examples[id], doubt.looks_like) for id, doubt in doubts(snapshot, confirmed).items()]
    return [(example, other) for example, other in found if other and not example.by_model]
