"""Every change to the examples. The page, HTTP, MQTT, Python and the command line all send these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from edgeunidg.errors import UserError
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import BY_MODEL, Example


@dataclass(frozen=True)
class Teach:
    picture: Picture | str
    """Or an example's id. Then the label that it already has confirms it."""
    label: object
    who: str | None

    def apply(self, examples: Examples) -> Example:
        if isinstance(self.picture, Picture):
            return examples.add(self.picture, self.label, self.who)
        before, after = examples.find(self.picture), examples.relabel(self.picture, self.label, self.who)
        if after.label == before.label:
            examples.confirm(after.id)
        return after


@dataclass(frozen=True)
class Withdraw:
    id: str
    restorably: bool = False

    def apply(self, examples: Examples) -> Example:
        return examples.withdraw(self.id, restorably=self.restorably)


@dataclass(frozen=True)
class Restore:
    id: str
    label: object

    def apply(self, examples: Examples) -> Example:
        return examples.restore(self.id, self.label)


@dataclass(frozen=True)
class AddClass:
    name: object

    def apply(self, examples: Examples) -> None:
        examples.add_class(self.name)


@dataclass(frozen=True)
class RenameClass:
    name: object
    to: object
    may_merge: bool = True

    def apply(self, examples: Examples) -> None:
        examples.rename_class(self.name, self.to, may_merge=self.may_merge)


@dataclass(frozen=True)
class DeleteClass:
    name: object

    def apply(self, examples: Examples) -> None:
        examples.delete_class(self.name)


@dataclass(frozen=True)
class RestoreClass:
    name: object

    def apply(self, examples: Examples) -> None:
        examples.restore_class(self.name)


@dataclass(frozen=True)
class Answer:
    """A teacher model's label. It never changes another, and is never an audit."""

    picture: Picture
    label: str
    model: str

    def apply(self, examples: Examples) -> None:
        if self.picture.id not in examples.by_id:
            origin = replace(self.picture.origin, audit=False, model_label=self.label)
            examples.add(replace(self.picture, origin=origin), self.label, BY_MODEL + self.model)


@dataclass(frozen=True)
class TakeBack:
    """Withdraws a teacher model's answer, unless a person has meanwhile made it their own."""

    id: str

    def apply(self, examples: Examples) -> None:
        if self.id in examples.by_id and examples.by_id[self.id].by_model:
            examples.withdraw(self.id)


Sendable = Teach | Withdraw | AddClass | RenameClass | DeleteClass | RestoreClass
"""Those that another process can send."""
Command = Sendable | Restore | Answer | TakeBack


class Done(NamedTuple):
    examples: list[Example]
    """One for each command that taught or withdrew."""
    added: list[str]
    """The classes that labels have made."""


def apply(commands: Sequence[Command], examples: Examples) -> Done:
    """In order, up to the first that is refused."""
    done = Done([], [])
    for number, command in enumerate(commands):
        known = examples.classes
        try:
            example = command.apply(examples)
        except UserError as error:
            if number:
                raise UserError(f"{error} The first {number} of these {len(commands)} changes were made.") from error
            raise
        if example:
            done.examples.append(example)
            if example.label not in known:
                done.added.append(example.label)
    return done
