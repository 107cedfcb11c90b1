"""The one seeded split. It goes class by class, and pictures of one group always stay on one side."""

import random
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeunidg.data.labelled import TRAIN, VALIDATION, LabelledImage
from edgeunidg.errors import UserError, suggest

FOLDS = 3
VALIDATION_SHARE = 0.2

Images = list[LabelledImage]


@dataclass(frozen=True)
class Splits:
    training: Sequence[LabelledImage]
    validation: Sequence[LabelledImage]
    test: Sequence[LabelledImage]
    unlabelled: Sequence[LabelledImage] = ()


def hold_out(images: Sequence[LabelledImage], domain: str | None) -> tuple[Images, Images]:
    """The source images, and those of the held-out domain."""
    domains = list(dict.fromkeys(image.domain for image in images))
    if domain is not None:
        if len(domains) < 2:
            raise UserError("--holdout needs at least two domains. Arrange the data as domain/class/image.")
        if domain not in domains:
            raise UserError(
                f"No domain is called {domain!r}; there are {', '.join(domains)}.{suggest(domain, domains)}"
            )
    return [x for x in images if x.domain != domain], [x for x in images if x.domain == domain]


def split(images: Sequence[LabelledImage], seed: int, group: str | None = None) -> tuple[Images, Images]:
    """The dataset's own training and validation images, or else 80% and 20% within each domain and class.

    Images whose names give the same match of the pattern `group` stay on one side.
    """
    if given := [image for image in images if image.split == VALIDATION]:
        return [image for image in images if image.split == TRAIN], given
    try:
        pattern = re.compile(group) if group else None
    except re.error as error:
        raise UserError(f"--group {group!r} is not a regular expression: {error}. Try '^[^_]+'.") from error
    training: Images = []
    validation: Images = []
    cells = [f"{image.domain}/{image.label}" for image in images]
    for clips in _shuffled_groups(cells, [_clip(image.path, pattern) for image in images], seed):
        held = max(1, round(len(clips) * VALIDATION_SHARE)) if len(clips) > 1 else 0
        validation += [images[row] for clip in clips[:held] for row in clip]
        training += [images[row] for clip in clips[held:] for row in clip]
    return training, validation


def folds(labels: Sequence[Hashable], groups: Sequence[Hashable], seed: int, count: int = FOLDS) -> list[list[int]]:
    """The rows of each fold. Each class is spread over them, and a fold may be empty."""
    dealt = [rows for cell in _shuffled_groups(labels, groups, seed) for rows in cell]
    return [[row for rows in dealt[fold::count] for row in rows] for fold in range(count)]


def chains(alike: NDArray[np.bool_]) -> list[int]:
    """A group for each row, which it shares with all that are linked to it, directly or through others."""
    groups = np.arange(len(alike))
    for row, links in enumerate(alike):
        groups[np.isin(groups, groups[links])] = groups[row]
    return groups.tolist()


def _shuffled_groups(cells: Sequence[Hashable], groups: Sequence[Hashable], seed: int) -> Iterator[list[list[int]]]:
    """For each cell, the rows of each of its groups."""
    found: dict[Hashable, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, (cell, group) in enumerate(zip(cells, groups, strict=True)):
        found[cell][group].append(row)
    for cell, members in found.items():
        order = list(members.values())
        random.Random(f"{seed}/{cell}").shuffle(order)
        yield order


def _clip(path: Path, pattern: re.Pattern[str] | None) -> str:
    if pattern is None:
        return str(path)
    match = pattern.search(path.name)
    if match is None:
        raise UserError(f"--group {pattern.pattern!r} does not match {path}. It must match every file's name.")
    return repr(match.groups()) if pattern.groups else match[0]
