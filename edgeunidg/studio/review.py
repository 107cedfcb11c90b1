"""A model's examples by class, and what would make it more accurate."""

import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from edgeunidg.config import ValueConfig
from edgeunidg.runtime.remote import values_of_class
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.studio.labelling import described
from edgeunidg.teaching.audits import is_right, newest_audits
from edgeunidg.teaching.classes import called, name_since, restorable
from edgeunidg.teaching.classifier_head import ClassifierHead
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.teaching.suspects import Doubt, doubts
from edgeunidg.teaching.trash import KEPT_S

_ENOUGH = 10  # examples of a class, for a fair start
_ENOUGH_AUDITS = 30
_NAMED = 4  # classes in a sentence
_DAY_S = 86400
Row = dict[str, Any]


def review(runner: ModelRunner, regions: Collection[str | None], values: Mapping[str, ValueConfig]) -> Row:
    """The model serves these regions of a camera that has these values."""
    snapshot = runner.learner.snapshot
    examples = _examples(snapshot, runner.learner.confirmed)
    by_class: dict[str, list[Row]] = {name: [] for name in snapshot.classes}
    for example in examples:
        by_class[example["label"]].append(example)
    suspects = sum(bool(x["overruled"] or x["looks_like"]) for x in examples)
    advice = [*_about_teachers(runner, snapshot), *_advice(snapshot, suspects)]
    return {
        "classes": [
            {"name": name, "examples": own, "values": list(values_of_class(name, snapshot, regions, values))}
            for name, own in by_class.items()
        ],
        "removed": list(_removed(snapshot)),
        "advice": [{"about": about, "text": text} for about, text in advice],
    }


def _examples(snapshot: Snapshot, confirmed: Collection[str]) -> list[Row]:
    """Those that are probably wrong first, and then the most doubtful."""
    found, rows = doubts(snapshot, confirmed), []
    for example in reversed(list(snapshot.examples.values())):
        doubt = found.get(example.id, Doubt(0, None))
        about = {"overruled": example.id in snapshot.overruled, "looks_like": doubt.looks_like, "doubt": doubt.size}
        rows.append(described(example) | about)
    return sorted(rows, key=lambda x: (not x["overruled"], not x["looks_like"], -round(x["doubt"], 1)))


def _removed(snapshot: Snapshot) -> Iterator[Row]:
    """Lately merged or deleted, the newest first."""
    for name, row in reversed(restorable(snapshot.changes).items()):
        if time.time() - (change := snapshot.changes[row]).time < KEPT_S:
            into = change.after and name_since(change.after, snapshot.changes, change.time)
            yield {"name": name, "into": into, "examples": len(change.examples), "time": change.time}


def _about_teachers(runner: ModelRunner, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    described = {called(key, snapshot.changes, snapshot.classes) for key in runner.config.described}
    taught = {example.label for example in snapshot.examples.values()}
    waiting = [f"“{name}”" for name in snapshot.classes if name in described - taught]
    trouble = next(filter(None, (teacher.trouble for teacher in runner.teachers)), None)
    if waiting and trouble:
        yield "labels", f"The teacher {trouble}."
    elif waiting:
        cure = "If it is in view, label one yourself, or reword its description."
        yield "labels", f"The teacher is still waiting for a clear picture of {_listed(waiting, 'and')}. {cure}"
    elif snapshot.unchecked or (isinstance(snapshot.head, ClassifierHead) and snapshot.head.examples.easy.all()):
        yield "labels", "Answer some questions about each class. Until then, its labels are only the teacher's guesses."


def _advice(snapshot: Snapshot, suspects: int) -> Iterator[tuple[str, str]]:
    """The most useful first. Each is about `classes`, `labels`, `examples` or `audits`."""
    counts = Counter(example.label for example in snapshot.counted)
    own = [name for name in snapshot.classes if name not in snapshot.of_model]
    if not snapshot.known and len(snapshot.classes) < 2:
        yield "classes", "Name at least two classes, such as open and closed."
    elif unseen := [f"“{name}”" for name in own if not counts[name]]:
        yield "labels", f"No picture is labelled {_listed(unseen, 'or')} yet. Each class needs one."
    if suspects:
        yield "examples", f"Check the {f'{suspects} examples' if suspects > 1 else 'example'} that may be mislabelled."
    if not snapshot.known:
        return
    audits = newest_audits(snapshot.examples.values())
    mistakes = Counter((x.label, x.origin.predicted) for x in audits if not is_right(x))
    for (label, guess), times in mistakes.most_common(2):
        often = f"{times} of {len(audits)} spot checks"
        yield "labels", f"It took “{label}” for “{guess}” in {often}. Label more pictures like those."
    if few := [f"“{name}” ({counts[name]})" for name in own if 0 < counts[name] < _ENOUGH]:
        yield "labels", f"Label more of {_listed(few, 'and')}. Ten varied pictures of each class are a good start."
    if len(audits) < _ENOUGH_AUDITS:
        yield "audits", f"Answer {_ENOUGH_AUDITS - len(audits)} more of the spot checks, for a figure to rely on."
    elif max(times_seen := [x.origin.time for x in audits]) - min(times_seen) < _DAY_S:
        yield "audits", "The spot checks all come from one day. Answer some in other light and weather too."


def _listed(names: Sequence[str], word: str) -> str:
    *first, last = names if len(names) <= _NAMED else [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"]
    return f"{', '.join(first)} {word} {last}" if first else last
