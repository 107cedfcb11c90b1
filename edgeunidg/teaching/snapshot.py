"""What has been taught, at one moment. It never changes, so any thread may read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from edgeunidg.teaching.classes import ClassChange
from edgeunidg.teaching.head import Encoded, Head, Support
from edgeunidg.types import Example, Floats, Labels


@dataclass(frozen=True, eq=False)
class Snapshot:
    examples: Mapping[str, Example]
    """By id, from the oldest to the newest."""
    classes: tuple[str, ...]
    known: tuple[str, ...]
    """The classes that can be predicted: the model's, and those with an example. None while it is untaught."""
    of_model: Sequence[str | None]
    """What each of the model's classes is called now, or None if it has been deleted."""
    changes: Sequence[ClassChange]
    revision: int
    """Grows with each change to the examples or the classes."""
    head: Head | None = None
    counted: Sequence[Example] = ()
    """The head's examples, in its order."""
    overruled: set[str] = field(default_factory=set)
    """The ids of those for whose picture there is a better label."""
    model_from_words: bool = False
    checked: Head | None = None
    """If it `has_words`: a head that rests on the other examples alone, where there are enough of those."""

    @cached_property
    def has_words(self) -> bool:
        return self.model_from_words or any(example.by_words for example in self.counted)

    @property
    def trusts_model(self) -> bool:
        return any(self.of_model) and not self.model_from_words

    @property
    def unchecked(self) -> bool:
        """Whether all its labels rest on descriptions alone."""
        return bool(self.known) and self.has_words and not (self.checked or self.trusts_model)

    @cached_property
    def changes_nothing(self) -> bool:
        return self.head is None and self.known == tuple(self.of_model)

    def probabilities(self, pictures: Encoded) -> Floats:
        """For the `known` classes."""
        pictures = self.renamed(pictures)
        return self.head(pictures) if self.head else pictures.probabilities

    def without_words(self, pictures: Encoded) -> Floats:
        """What is left of those if it `has_words`, and they are set aside."""
        if self.unchecked:
            return np.full((len(pictures.features), len(self.known)), 1 / len(self.known), np.float32)
        pictures = self.renamed(pictures)
        return self.checked(pictures) if self.checked else pictures.probabilities

    def grounds_for(self, pictures: Encoded, labels: Labels) -> Support:
        """A model that was trained on words alone is no ground, so then the `checked` head's count."""
        head = self.checked if self.model_from_words else self.head
        return head.grounds_for(pictures, labels) if head else Support.whole(len(labels))

    def renamed(self, pictures: Encoded) -> Encoded:
        """With the model's probabilities moved to the `known` classes."""
        own, columns = self._columns
        if not own:
            return pictures._replace(probabilities=pictures.probabilities[:, :0])
        moved = np.zeros((len(self.known), len(pictures.probabilities)), np.float32)
        np.add.at(moved, columns, pictures.probabilities[:, own].T.clip(min=1e-30))
        return pictures._replace(probabilities=(moved / moved.sum(0)).T)

    @cached_property
    def _columns(self) -> tuple[list[int], list[int]]:
        places = {name: column for column, name in enumerate(self.known)}
        own = [column for column, name in enumerate(self.of_model) if name in places]
        return own, [places[str(self.of_model[column])] for column in own]
