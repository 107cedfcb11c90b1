"""Turning another library's classifier into a model, and choosing the images for its source statistics."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from edgeunidg.backends.devices import choose_device
from edgeunidg.config import PredictorConfig
from edgeunidg.data.classes import ClassNames
from edgeunidg.data.labelled import TEST, LabelledImage, match_classes, sample
from edgeunidg.data.layout import survey
from edgeunidg.data.split import hold_out
from edgeunidg.errors import UnreadableImage, UserError, some
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_classifier
from edgeunidg.models.statistics import measure
from edgeunidg.pictures.decoding import read_greys
from edgeunidg.pictures.levels import Greys, Levels, fitting_levels
from edgeunidg.training.loader import batches

log = logging.getLogger(__name__)

IMAGES_PER_CLASS = 80


def import_model(
    name: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    holdout: str | None = None,
    device: str = "auto",
    seed: int = 0,
    classes: Sequence[str] | None = None,
    size: int | None = None,
    layout: str = "auto",
    levels: Levels | None = None,
) -> Classifier:
    """With source statistics if `data` has images like those it was trained on. `classes` names its outputs."""
    if data is None and holdout is not None:
        raise UserError("--holdout names a domain of --data. Give --data too.")
    chosen = choose_device(device)
    found = [] if data is None else hold_out(survey(Path(data), layout).report(), holdout)[0]
    examples = [example for example in found if example.split != TEST]
    model, aliases = from_classifier(str(name), size)
    if classes is not None:
        if len(classes) != len(model.classes) or len(set(classes)) != len(classes):
            raise UserError(f"The model has {len(model.classes)} outputs. Give --classes a different name for each.")
        model.classes, aliases = tuple(classes), None
    elif aliases is None:
        model.classes = _names_of_folders(model.classes, examples)
    log.info("%s has %d classes: %s.", name, len(model.classes), some(model.classes))
    set_levels(model, PredictorConfig.of({"levels": levels}).levels, examples)
    if examples:
        add_statistics(model.to(chosen), match_classes(examples, model.classes, aliases), seed)
    return model.cpu()


def _names_of_folders(numbers: tuple[str, ...], examples: Sequence[LabelledImage]) -> tuple[str, ...]:
    """For a model that came with no names. Folders named 0, 1, 2 and so on are taken at their word."""
    folders = tuple(sorted({example.label for example in examples}))
    if len(folders) == len(numbers) and None in map(ClassNames(numbers).find, folders):
        log.warning("The model has no class names. They are taken to be the folders', sorted as by ImageFolder.")
        return folders
    log.warning("The model has no class names, so they are numbers. Give --classes to name them.")
    return numbers


def set_levels(model: Classifier, given: Levels | None, examples: Sequence[LabelledImage]) -> None:
    """Those that are given, or else the model's own, or else those that fit the pictures of more than 8 bits."""
    levels = given or model.resize.levels
    if levels is None and (levels := fitting_levels(_greys(examples))):
        log.info("The pictures have more than 8 bits. This model takes %g for black and %g for white.", *levels)
    model.blueprint = replace(model.blueprint, resize=replace(model.resize, levels=levels))


def _greys(examples: Sequence[LabelledImage]) -> Iterator[Greys]:
    for example in examples:
        with suppress(UnreadableImage):  # whatever goes on to use it says so
            if (values := read_greys(example.path)) is not None:
                yield values


def add_statistics(
    model: Classifier, examples: Sequence[LabelledImage], seed: int, encode: Callable[[Tensor], Tensor] | None = None
) -> None:
    """Measure the model's source statistics on a seeded sample of each class and domain."""
    chosen = sample(examples, IMAGES_PER_CLASS, seed)
    model.statistics = measure(model, batches(chosen, model.classes, model.resize), encode)
    missing = [name for name, count in zip(model.classes, model.statistics.counts, strict=True) if not count]
    if missing:
        log.warning("%d class(es) have no images and get pooled statistics: %s.", len(missing), some(missing))
