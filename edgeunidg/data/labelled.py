"""Labelled image files, and choosing among them."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from edgeunidg.data.classes import ClassNames
from edgeunidg.errors import UnreadableImage, UserError, some
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.levels import Scale
from edgeunidg.types import Pixels

log = logging.getLogger(__name__)

TRAIN, VALIDATION, TEST = "train", "validation", "test"
_QUEUED = 1024  # a pool would otherwise hold a task for every image at once


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    label: str
    domain: str
    """Empty in a plain folder of classes."""
    split: str = ""
    """Empty unless the dataset gives its own splits."""

    def read(self, scale: Scale | None = None) -> Pixels | None:
        """None, with a warning, if it does not decode."""
        try:
            return read_image(self.path, scale=scale)
        except UnreadableImage as error:
            log.warning("%s Skipped.", error)
            return None


def readable(images: Sequence[LabelledImage]) -> list[LabelledImage]:
    good: list[bool] = []
    with ThreadPoolExecutor() as pool:
        for start in range(0, len(images), _QUEUED):
            good += pool.map(lambda image: image.read() is not None, images[start : start + _QUEUED])
    if not all(good):
        log.warning("Skipped %d unreadable image(s) of %d.", good.count(False), len(good))
    return [image for image, ok in zip(images, good, strict=True) if ok]


def class_weights(labels: Sequence[Hashable]) -> list[float]:
    """The rule for balance: each image counts as many times as brings its class up to the largest."""
    counts = Counter(labels)
    largest = max(counts.values())
    return [largest / counts[label] for label in labels]


def sample(images: Sequence[LabelledImage], each: int, seed: int) -> list[LabelledImage]:
    """Up to so many of each class in each domain."""
    cells = defaultdict(list)
    for image in images:
        cells[image.domain, image.label].append(image)
    rng = random.Random(seed)
    return [image for cell in cells.values() for image in rng.sample(cell, min(len(cell), each))]


def match_classes(
    images: Sequence[LabelledImage], classes: Sequence[str], aliases: Mapping[str, int] | None = None
) -> list[LabelledImage]:
    """Those whose folders name a class, labelled with the model's spelling of it."""
    names = ClassNames(classes, aliases)
    found = {label: names.find(label) for label in dict.fromkeys(image.label for image in images)}
    unknown = [label for label, index in found.items() if index is None]
    if len(unknown) == len(found):
        raise UserError(
            f"No class folder ({some(unknown)}) is named after a class of the model ({some(classes)}). "
            "Rename the folders, or train a model for these classes with `edgeunidg train`."
        )
    if unknown:
        log.warning("Ignoring %d folder(s) that name no class of the model: %s.", len(unknown), some(unknown))
    return [replace(x, label=classes[index]) for x in images if (index := found[x.label]) is not None]
