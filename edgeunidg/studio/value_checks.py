"""Whether a value's regions have its classes. The site file alone cannot tell, and a camera would fail to start."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from edgeunidg.config import ValueConfig
from edgeunidg.errors import UserError, about_field, suggest
from edgeunidg.runtime.groups import GroupPlan
from edgeunidg.runtime.remote import DIGITS
from edgeunidg.studio.model_view import ModelView
from edgeunidg.teaching.classes import spelt


class Known(NamedTuple):
    """What a model's classes will be after an edit."""

    classes: Sequence[str]
    now: ModelView | None = None

    def has(self, label: str) -> bool:
        return spelt(self.now.called(label) if self.now else label, self.classes) in self.classes


def known_classes(plans: Sequence[GroupPlan], models: Sequence[ModelView]) -> dict[str | None, Known | None]:
    """By region, for one camera. A model file that is new to it is read. One that cannot start has None."""
    known: dict[str | None, Known | None] = {}
    for plan in plans:
        now = next((x for x in models if (x.plan.name, x.config.method) == (plan.name, plan.config.method)), None)
        if now:
            own = Known([*_undeclared(now), *map(now.called, plan.config.classes)], now) if now.runner else None
        elif plan.config.model and not plan.from_nothing:
            with about_field("model"):
                own = Known([*plan.load({}).loader.classes, *plan.config.classes])
        else:
            own = Known(plan.config.classes)
        known |= dict.fromkeys(plan.regions, own)
    return known


def untaught(plans: Sequence[GroupPlan], known: Mapping[str | None, Known | None]) -> list[str | None]:
    """The regions with neither a model nor classes, some of which show ImageNet's labels."""
    found: list[str | None] = []
    for plan in plans:
        own = known[next(iter(plan.regions))] or Known(plan.config.classes)
        if not own.classes if plan.from_nothing else plan.config.model is None:
            found += plan.regions
    return found


def models_of(value: ValueConfig, plans: Iterable[GroupPlan]) -> set[object]:
    """While these are the same, so are its classes."""
    named = {*value.digits, *value.regions}
    return {plan.key for plan in plans if not named or named & plan.regions.keys()}


def check_value(name: str, value: ValueConfig, known: Mapping[str | None, Known | None], *, edited: bool) -> None:
    """One that is not itself `edited` is in the way of a change to its regions."""
    own = [known[id] for id in value.digits or value.regions or known]
    suits = [x is None or any(map(x.has, [value.count] if value.count else DIGITS)) for x in own]
    if any(suits) if value.count or not edited else all(suits):
        return
    if not edited:
        needed = f"the class {value.count!r}" if value.count else "the digits as classes"
        raise UserError(f"The value {name} needs regions with {needed}. Delete or change that value first.")
    if value.count:
        hint = suggest(value.count, {label for x in own if x for label in x.classes})
        raise UserError(f"None of these regions has the class {value.count!r}.{hint}", field="count")
    raise UserError(
        "A region has other classes than digits. Give it a new model, and leave its classes empty.", field="digits"
    )


def _undeclared(model: ModelView) -> list[str]:
    """The classes that it would keep if the site file named none."""
    snapshot = model.running().learner.snapshot
    declared = set(map(model.called, model.config.classes))
    lasting = {*snapshot.of_model, *(example.label for example in snapshot.examples.values())}
    return [label for label in snapshot.classes if label in lasting or label not in declared]
