"""Turning a timm classifier into a model, and choosing the images for its source statistics."""

import logging
import os
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgeunidg.backends.devices import choose_device
from edgeunidg.classes import ClassNames
from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_timm
from edgeunidg.models.statistics import measure
from edgeunidg.training.dataset import Example, batches, by_domain_and_class, hold_out, read_folder

log = logging.getLogger(__name__)

IMAGES_PER_CLASS = 80


def import_model(
    name: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    holdout: str | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Classifier:
    """Any timm classifier, with source statistics if `data` has images like those it was trained on."""
    if data is None and holdout is not None:
        raise UserError("--holdout names a domain of --data. Give --data too.")
    chosen = choose_device(device)
    examples = [] if data is None else hold_out(read_folder(Path(data)), holdout)[0]
    model, aliases = from_timm(str(name))
    if examples:
        add_statistics(model.to(chosen), match_classes(examples, model.classes, aliases), seed)
    return model.cpu()


def add_statistics(model: Classifier, examples: Sequence[Example], seed: int) -> None:
    """Measure the model's source statistics on a seeded sample of each class and domain."""
    rng = random.Random(seed)
    cells = by_domain_and_class(examples).values()
    sample = [e for cell in cells for e in rng.sample(cell, min(len(cell), IMAGES_PER_CLASS))]
    model.statistics = measure(model, batches(sample, model.classes, model.resize))
    missing = [name for name, count in zip(model.classes, model.statistics.counts, strict=True) if not count]
    if missing:
        log.warning("%d class(es) have no images and get pooled statistics: %s.", len(missing), _some(missing))


def match_classes(
    examples: Sequence[Example], classes: Sequence[str], aliases: dict[str, int] | None = None
) -> list[Example]:
    """The examples whose folders name a class, labelled with the model's spelling of it."""
    names = ClassNames(classes, aliases)
    found = {label: names.find(label) for label in dict.fromkeys(example.label for example in examples)}
    unknown = [label for label, index in found.items() if index is None]
    if len(unknown) == len(found):
        raise UserError(
            f"No class folder ({_some(unknown)}) is named after a class of the model ({_some(classes)}). "
            "Rename the folders, or train a model for these classes with `edgeunidg train`."
        )
    if unknown:
        log.warning("Ignoring %d folder(s) that name no class of the model: %s.", len(unknown), _some(unknown))
    return [replace(e, label=classes[index]) for e in examples if (index := found[e.label]) is not None]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
