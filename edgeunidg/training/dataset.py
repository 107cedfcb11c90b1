"""Labelled folders, and their seeded split."""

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
from edgeunidg.images import Resize, find_images, read_image
from edgeunidg.types import Pixels

log = logging.getLogger(__name__)

VALIDATION_SHARE = 0.2
_QUEUED = 1024  # a pool would otherwise hold a task for every image at once


@dataclass(frozen=True)
class Example:
    path: Path
    label: str
    domain: str
    """Empty in a plain folder of classes."""


def read_folder(folder: Path) -> list[Example]:
    """Every image in `class/image` or `domain/class/image`."""
    layouts = "Arrange it as class/image or domain/class/image."
    if not folder.is_dir():
        raise UserError(f"The data folder {folder} {'is a file' if folder.exists() else 'does not exist'}. {layouts}")
    by_depth: dict[int, list[Path]] = defaultdict(list)
    for path in find_images(folder):
        by_depth[len(path.relative_to(folder).parts)].append(path)
    loose = by_depth.pop(1, [])
    if not by_depth:
        raise UserError(f"{folder} has no images{' inside class folders' if loose else ''}. {layouts}")
    depth = max(by_depth, key=lambda depth: len(by_depth[depth]))
    if len(by_depth) > 1 or depth > 3:
        odd = next((paths[0] for other, paths in by_depth.items() if other != depth), by_depth[depth][0])
        raise UserError(f"Cannot tell the class of {odd} from its depth in {folder}. {layouts}")
    if loose:
        log.warning("Ignoring %d image(s) outside any class folder, such as %s.", len(loose), loose[0])
    return [Example(p, p.parent.name, p.parent.parent.name if depth == 3 else "") for p in by_depth[depth]]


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
    """80% for training and 20% for validation, within each domain and class.

    Images whose names give the same match of the pattern `group` stay on one side.
    """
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
        return path.name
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
