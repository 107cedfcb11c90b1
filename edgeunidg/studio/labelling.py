"""Showing pictures, and taking their labels."""

import time
from collections import defaultdict
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from edgeunidg.errors import UserError
from edgeunidg.teaching.classes import as_label
from edgeunidg.teaching.commands import Command, Restore, Teach, Withdraw
from edgeunidg.teaching.grouping import groups
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.pictures import Picture
from edgeunidg.teaching.pool import Sighting
from edgeunidg.teaching.questions import askable
from edgeunidg.types import Example

_WHO = "page"
Undo = dict[str, str | None]
"""The labels that would undo a change."""


def described(picture: Picture | Example) -> dict[str, Any]:
    origin, label = picture.origin, picture.label if isinstance(picture, Example) else None
    about = {"region": origin.region, "time": origin.time, "who": origin.who}
    return {"id": picture.id, "label": label, **about, "by_model": isinstance(picture, Example) and picture.by_model}


def waiting(learner: Learner) -> list[dict[str, Any]]:
    """The audits, unguessed. Then the other questions by the model's guess, and the rest of the pool by likeness."""
    questions, snapshot = learner.questions(), learner.snapshot
    audits = [x for x in questions if x.picture.origin.audit]
    asked = [x for x in questions if not x.picture.origin.audit]
    spare = [x for x in askable(learner.pool, snapshot)[1] if x not in asked] if questions else []
    learner.pool.show(x.picture for x in (*spare, *questions))
    found = [_group(audits, audit=True)]
    if snapshot.known:
        by_guess = defaultdict(list)
        for question in chain(*_alike(asked, learner)):
            by_guess[snapshot.known[snapshot.probabilities(question.encoded).argmax()]].append(question)
        found += [_group(by_guess[name], guess=name) for name in snapshot.known]
    else:
        found += map(_group, _alike(asked, learner))
    found += [_group(own, spare=True) for own in _alike(spare, learner)]
    return [group for group in found if group["pictures"]]


def _alike(seen: list[Sighting], learner: Learner) -> list[list[Sighting]]:
    found = groups(np.vstack([x.encoded.features for x in seen]), learner.blocks) if seen else []
    return [[seen[row] for row in rows] for rows in found]


def _group(
    seen: list[Sighting], *, audit: bool = False, guess: str | None = None, spare: bool = False
) -> dict[str, Any]:
    return {"audit": audit, "guess": guess, "spare": spare, "pictures": [described(x.picture) for x in seen]}


def label(learner: Learner, labels: Mapping[str, str | None]) -> Undo:
    """A label of None withdraws the example, and the one that it has already confirms it."""
    examples, deleted, undo = learner.snapshot.examples, learner.deleted(), Undo()
    commands: list[Command] = []
    for id, name in labels.items():
        before = examples[id].label if id in examples else None
        if not (before or learner.pool.shown(id) or id in deleted):
            raise UserError("That picture is no longer kept. Load the pictures again.")
        if name is None:
            commands += [Withdraw(id, restorably=True)] if before else []
        elif before or learner.pool.shown(id):
            commands.append(Teach(learner.find(id), as_label(name), _WHO))
        else:
            commands.append(Restore(id, as_label(name)))
        if name or before:
            undo[id] = before
    learner.do(*commands)
    return undo


def upload(learner: Learner, name: str, content: bytes, label: str) -> Undo:
    picture = Picture.uploaded(name, content, learner.scale, time.time())
    before = learner.snapshot.examples.get(picture.id)
    learner.do(Teach(picture, label, _WHO))
    return {picture.id: before.label if before else None}
