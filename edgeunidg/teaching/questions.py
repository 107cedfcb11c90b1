"""Which pictures are most worth a label."""

from collections import Counter

import numpy as np

from edgeunidg.pictures.signature import same_as
from edgeunidg.teaching.head import Encoded, Space
from edgeunidg.teaching.pool import QUESTIONS, Pool, Sighting
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.types import Floats

_SURE = 0.1  # what is left of the doubt when the model is certain, as it can be certain and wrong
_GROUNDLESS = 0.5  # the doubt about a label for which the examples are no ground, however wide its margin
_AUDIT_EVERY = 5  # places in the list
_ANSWERED = 200  # the newest examples, which pictures should differ from
_FEW = 5  # examples, with which a class's pictures count double
_WIDTH = 0.25  # in cosine distance: how far one answer is taken to reach
_NEIGHBOURS = 10  # in the sample, which a picture's novelty goes by


def doubts(probabilities: Floats) -> Floats:
    """Greater as the two best classes are closer. With fewer classes, all is in doubt."""
    if probabilities.shape[1] < 2:
        return np.ones(len(probabilities), np.float32)
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return 1 + _SURE - (best - second)


def askable(pool: Pool, snapshot: Snapshot) -> tuple[list[Sighting], list[Sighting]]:
    """The audits, and the other pictures that are the same as neither an audit nor an example."""
    drawn, others = pool.unanswered(snapshot.examples)
    audits: list[Sighting] = []
    for audit in drawn:
        if not any(len(same_as(audit.encoded.signatures[0], x.encoded.signatures)) for x in audits):
            audits.append(audit)
    taken = [x.encoded.signatures for x in audits]
    if snapshot.head:
        taken.append(snapshot.head.examples.encoded.signatures[-_ANSWERED:])
    if not taken:
        return audits, others
    signatures = np.concatenate(taken)
    return audits, [x for x in others if not len(same_as(x.encoded.signatures[0], signatures))]


def best_questions(pool: Pool, snapshot: Snapshot, blocks: tuple[int, ...]) -> list[Sighting]:
    """While it is untaught, every picture is a question."""
    audits, others = askable(pool, snapshot)
    order = []
    if others:
        pictures = Encoded.joined([x.encoded for x in others])
        answered = snapshot.head.examples.encoded.features[-_ANSWERED:] if snapshot.head else pictures.features[:0]
        count = QUESTIONS if snapshot.known else len(others)
        rows = _rank(pictures.features, _worth(pictures, snapshot), answered, blocks, count)
        order = [others[row] for row in rows]
    for number, audit in enumerate(audits, 1):
        order.insert(number * _AUDIT_EVERY - 1, audit)
    return order


def most_novel(pool: Pool, blocks: tuple[int, ...]) -> list[Sighting]:
    """The candidates that are least like the sample. A class that shows only briefly would hardly get into that."""
    sample, candidates = pool.parts()
    if not (sample and candidates):  # a restart leaves only the saved questions, and a teacher drops what it has seen
        return candidates[:QUESTIONS]
    usual, own = (np.vstack([x.encoded.features for x in part]) for part in (sample, candidates))
    space = Space(blocks, usual.mean(0))
    likeness = np.sort(space(own) @ space(usual).T)[:, -_NEIGHBOURS:].mean(1)
    return [candidates[row] for row in np.argsort(likeness, kind="stable")[:QUESTIONS]]


def _worth(pictures: Encoded, snapshot: Snapshot) -> Floats:
    """The doubt about each. Where people's examples alone can make a label `ok`, a class that has few counts more."""
    probabilities = snapshot.probabilities(pictures)
    if not snapshot.known:
        return doubts(probabilities)
    guesses = probabilities.argmax(1)
    doubt = np.maximum(doubts(probabilities), _GROUNDLESS * (1 - snapshot.grounds_for(pictures, guesses).shares))
    if snapshot.trusts_model:
        return doubt
    taught = Counter(example.label for example in snapshot.counted if not example.by_model)
    counts = np.array([1 + taught[name] for name in snapshot.known])
    return doubt * (1 + (_FEW / counts) ** 2)[guesses]


def _rank(features: Floats, doubt: Floats, answered: Floats, blocks: tuple[int, ...], count: int) -> list[int]:
    """The best rows first. Each counts for less the more it is like one before it, or one that is `answered`."""
    space = Space(blocks, np.vstack([features, answered]).mean(0))
    z = space(features)
    unlike = 1 - np.exp((z @ z.T - 1) / _WIDTH)
    worth = doubt * (1 - np.exp((z @ space(answered).T - 1) / _WIDTH)).min(1, initial=1)
    order: list[int] = []
    for _ in range(min(count, len(z))):
        worth[order] = -1
        order.append(int(worth.argmax()))
        worth = worth * unlike[order[-1]].clip(min=1e-3)
    return order
