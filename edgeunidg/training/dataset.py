"""Labelled images, their seeded split, and batches of them."""

import logging
import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from edgeunidg.errors import UnreadableImage, UserError, suggest
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.resize import Resize
from edgeunidg.types import Pixels

log = logging.getLogger(__name__)

TRAIN, VALIDATION, TEST = "train", "validation", "test"
VALIDATION_SHARE = 0.2
_QUEUED = 1024  # a pool would otherwise hold a task for every image at once


@dataclass(frozen=True)
class Example:
    path: Path
    label: str
    domain: str
    """Empty in a plain folder of classes."""
    split: str = ""
    """Empty unless the dataset gives its own splits."""


@dataclass(frozen=True)
class Splits:
    training: Sequence[Example]
    validation: Sequence[Example]
    test: Sequence[Example]
    unlabelled: Sequence[Example] = ()

    def stamp(self) -> list[object]:
        """Differs once an image that is learnt from has changed."""
        parts = self.training, self.validation, self.unlabelled
        return [[(x.path.name, x.label, x.path.stat().st_size) for x in part] for part in parts]


def class_indices(examples: Sequence[Example], classes: Sequence[str]) -> Tensor:
    index = {name: i for i, name in enumerate(classes)}
    return torch.tensor([index[example.label] for example in examples])


def hold_out(examples: Sequence[Example], domain: str | None) -> tuple[list[Example], list[Example]]:
    """The source examples, and those of the held-out domain."""
    domains = list(dict.fromkeys(example.domain for example in examples))
    if domain is not None:
        if len(domains) < 2:
            raise UserError("--holdout needs at least two domains. Arrange the data as domain/class/image.")
        if domain not in domains:
            raise UserError(
                f"No domain is called {domain!r}; there are {', '.join(domains)}.{suggest(domain, domains)}"
            )
    return [e for e in examples if e.domain != domain], [e for e in examples if e.domain == domain]


def split(examples: Sequence[Example], seed: int, group: str | None = None) -> tuple[list[Example], list[Example]]:
    """The dataset's own training and validation images, or else 80% and 20% within each domain and class.

    Images whose names give the same match of the pattern `group` stay on one side.
    """
    if given := [example for example in examples if example.split == VALIDATION]:
        return [example for example in examples if example.split == TRAIN], given
    try:
        pattern = re.compile(group) if group else None
    except re.error as error:
        raise UserError(f"--group {group!r} is not a regular expression: {error}. Try '^[^_]+'.") from error
    train: list[Example] = []
    validation: list[Example] = []
    for (domain, label), members in by_domain_and_class(examples).items():
        clips: dict[str, list[Example]] = defaultdict(list)
        for example in members:
            clips[_clip(example.path, pattern)].append(example)
        order = list(clips.values())
        random.Random(f"{seed}/{domain}/{label}").shuffle(order)
        held = max(1, round(len(order) * VALIDATION_SHARE)) if len(order) > 1 else 0
        validation += [example for clip in order[:held] for example in clip]
        train += [example for clip in order[held:] for example in clip]
    return train, validation


def _clip(path: Path, pattern: re.Pattern[str] | None) -> str:
    if pattern is None:
        return str(path)
    match = pattern.search(path.name)
    if match is None:
        raise UserError(f"--group {pattern.pattern!r} does not match {path}. It must match every file's name.")
    return repr(match.groups()) if pattern.groups else match[0]


def by_domain_and_class(examples: Sequence[Example]) -> dict[tuple[str, str], list[Example]]:
    cells: dict[tuple[str, str], list[Example]] = defaultdict(list)
    for example in examples:
        cells[example.domain, example.label].append(example)
    return cells


def readable(examples: Sequence[Example]) -> list[Example]:
    """Those that decode; the others are named in a warning."""
    good: list[bool] = []
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(examples), _QUEUED):
            good += pool.map(lambda example: _read(example) is not None, examples[start : start + _QUEUED])
    if not all(good):
        log.warning("Skipped %d unreadable image(s) of %d.", good.count(False), len(good))
    return [example for example, ok in zip(examples, good, strict=True) if ok]


def batches(
    examples: Sequence[Example], classes: Sequence[str], resize: Resize, size: int = 32
) -> Iterator[tuple[Tensor, Tensor]]:
    """(images, class indices), prepared exactly as a stream would prepare them. An unreadable one is skipped."""
    index = {name: i for i, name in enumerate(classes)}

    def prepare(example: Example) -> tuple[Pixels, int] | None:
        image = _read(example)
        return None if image is None else (resize(image), index[example.label])

    with ThreadPoolExecutor(8) as pool:
        for start in range(0, len(examples), size):
            if pairs := list(filter(None, pool.map(prepare, examples[start : start + size]))):
                images, labels = zip(*pairs, strict=True)
                yield torch.from_numpy(np.stack(images)), torch.tensor(labels)


def _read(example: Example) -> Pixels | None:
    try:
        return read_image(example.path)
    except UnreadableImage as error:
        log.warning("%s Skipped.", error)
        return None
