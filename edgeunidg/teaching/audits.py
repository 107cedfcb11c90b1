"""The live accuracy, from the answers to random audits alone."""

import math
from collections.abc import Iterable

from edgeunidg.teaching.classes import spelt
from edgeunidg.types import Accuracy, Example

_NEWEST = 100
_Z = 1.96


def newest_audits(examples: Iterable[Example]) -> list[Example]:
    return [example for example in examples if example.origin.audit][-_NEWEST:]


def is_right(audit: Example) -> bool:
    """Whether the label that it got before its answer came was right."""
    predicted = audit.origin.predicted or ""
    return spelt(audit.label, [predicted]) == predicted


def audited(examples: Iterable[Example]) -> list[bool]:
    return list(map(is_right, newest_audits(examples)))


def accuracy(right: list[bool]) -> Accuracy | None:
    """With Wilson's 95% interval."""
    if not (count := len(right)):
        return None
    share, pull = sum(right) / count, _Z**2 / count
    middle = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return Accuracy(share, max(0.0, middle - half), min(1.0, middle + half), count)


def describe(found: Accuracy) -> str:
    return (
        f"Audited accuracy: {found.value:.0%}, between {found.low:.0%} and {found.high:.0%}, from {found.audits} audits"
    )
