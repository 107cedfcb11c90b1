"""Showing pictures, and taking their labels."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.signature import groups
from edgeunidg.teaching.classes import as_label
from edgeunidg.teaching.commands import Command, Teach, Withdraw
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.pictures import Picture, kept
from edgeunidg.types import Example, Origin

_WHO = "page"
Undo = dict[str, str | None]
"""The labels that would undo a change."""


def described(picture: Picture | Example) -> dict[str, Any]:
    origin, label = picture.origin, picture.label if isinstance(picture, Example) else None
    about = {"region": origin.region, "time": origin.time, "who": origin.who}
    return {"id": picture.id, "label": label, **about, "by_model": isinstance(picture, Example) and picture.by_model}


def waiting(learner: Learner) -> list[dict[str, Any]]:
    """The questions by likeness, or by the model's guess if there is one. Audits stand apart, unguessed."""
    questions, snapshot = learner.questions(), learner.snapshot
    learner.pool.show(question.picture for question in questions)
    if not snapshot.known:
        alike = groups([question.encoded.signatures[0] for question in questions])
        return [_group([questions[row].picture for row in rows]) for rows in alike]
    audits, by_guess = [], defaultdict(list)
    for question in questions:
        if question.picture.origin.audit:
            audits.append(question.picture)
        else:
            by_guess[snapshot.known[snapshot.probabilities(question.encoded).argmax()]].append(question.picture)
    found = [_group(audits, audit=True), *(_group(own, guess=guess) for guess, own in by_guess.items())]
    return [group for group in found if group["pictures"]]


def _group(pictures: list[Picture], *, audit: bool = False, guess: str | None = None) -> dict[str, Any]:
    return {"audit": audit, "guess": guess, "pictures": list(map(described, pictures))}


def label(learner: Learner, labels: Mapping[str, str | None]) -> Undo:
    """A label of None withdraws the example."""
    examples, undo = learner.snapshot.examples, Undo()
    commands: list[Command] = []
    for id, name in labels.items():
        if id not in examples and not learner.pool.shown(id):
            raise UserError("That picture is no longer kept. Load the pictures again.")
        before = examples[id].label if id in examples else None
        if name is not None:
            commands.append(Teach(learner.find(id), as_label(name), _WHO))
            undo[id] = before
        elif before is not None:
            learner.pool.show([copy := learner.picture(id)])  # so that this too can be undone
            commands.append(Withdraw(id))
            undo[copy.id] = before
    learner.do(*commands)
    return undo


def upload(learner: Learner, name: str, content: bytes, label: str) -> Undo:
    picture = Picture(kept(read_image(name, content)), Origin(time.time(), source=name))
    before = learner.snapshot.examples.get(picture.id)
    learner.do(Teach(picture, label, _WHO))
    return {picture.id: before.label if before else None}
