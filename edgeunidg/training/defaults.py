"""What a recipe leaves open, fitted to the data and the machine.

The steps make a fixed number of passes over the images, up to DomainBed's 5,001, and on a CPU the whole work is capped.
A BatchNorm model learns small images at a smaller size, and then at a higher rate. A recipe that gives its steps keeps
DomainBed's size, batch and rate.
"""

import logging
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from edgeunidg.data.labelled import LabelledImage
from edgeunidg.data.split import Splits
from edgeunidg.models.checkpoint import is_model_file
from edgeunidg.models.classifier import Classifier
from edgeunidg.pictures.augment import DOMAINBED, Augmentation
from edgeunidg.pictures.decoding import decoded_bytes, read_image
from edgeunidg.training.erasure import harmless, witnesses
from edgeunidg.training.loader import class_indices
from edgeunidg.training.recipe import DOMAINBED_PACE, Pace, Recipe

log = logging.getLogger(__name__)

_EPOCHS, _LEAST_STEPS = 30, 150
_CPU_PIXELS, _CPU_IMAGES = 16_000 * 224**2, 60_000  # in the whole of a training
_LR, _MOST_LR, _FROM_SCRATCH_LR = 1e-4, 5e-4, 2e-3
_LEAST_SIZE = 64
_UNEVEN = 10


def suitable_size(paths: Sequence[Path]) -> int:
    """Twice the usual image's side."""
    side = math.sqrt(median(decoded_bytes(path) / 3 for path in paths[:: 1 + len(paths) // 100]))
    return max(_LEAST_SIZE, 32 * math.ceil(2 * side / 32))


def fitted_size(recipe: Recipe, model: Classifier, examples: Sequence[LabelledImage]) -> int | None:
    """The suitable size, if that is less than the backbone's size and the backbone can learn another."""
    if recipe.size or recipe.steps or recipe.probe or not model.batch_norms() or is_model_file(recipe.backbone):
        return None
    size = suitable_size([x.path for x in examples])
    return size if size < model.resize.height and not model.blueprint.arguments.get("img_size") else None


def fitted_pace(recipe: Recipe, model: Classifier, splits: Splits) -> Pace:
    balance = _is_uneven(splits.training) if recipe.balance is None else recipe.balance
    if recipe.probe:
        return Pace(0, 0.0, 0, balance)
    if recipe.steps:
        return Pace(
            recipe.steps, recipe.lr or DOMAINBED_PACE.lr, recipe.batch_size or DOMAINBED_PACE.batch_size, balance
        )
    domains, on_cpu = len({example.domain for example in splits.training}), model.scale.device.type == "cpu"
    batch_size = recipe.batch_size or (
        max(4, DOMAINBED_PACE.batch_size // domains) if on_cpu else DOMAINBED_PACE.batch_size
    )
    images = _EPOCHS * (len(splits.training) + len(splits.unlabelled))
    if on_cpu:
        images = min(images, _CPU_IMAGES, _CPU_PIXELS // (model.resize.height * model.resize.width))
    steps = min(DOMAINBED_PACE.steps, max(_LEAST_STEPS, images // (batch_size * domains)))
    lr = DOMAINBED_PACE.lr  # more would wreck a pretrained transformer
    if not recipe.pretrained:
        lr = _FROM_SCRATCH_LR if model.batch_norms() else _MOST_LR
    elif model.batch_norms():
        lr = min(_MOST_LR, _LR * max(1, 224 / model.resize.height))  # at another scale, it has more to learn anew
    warm_start = recipe.pretrained and not is_model_file(recipe.backbone)  # which has a head already
    pace = Pace(steps, recipe.lr or lr, batch_size, balance, warm_start)
    log.info(
        "Training with --size %d --steps %d --batch-size %d --lr %.2g.",
        model.resize.height,
        steps,
        batch_size,
        pace.lr,
    )
    return pace


def fitted_augmentation(recipe: Recipe, model: Classifier, training: Sequence[LabelledImage]) -> Augmentation:
    chosen = recipe.augmentation
    if chosen is None:
        shuffled = random.Random(recipe.seed).sample(training, len(training))
        labels = class_indices(shuffled, model.classes).tolist()
        rows = witnesses(labels)
        pictures = [model.resize(read_image(shuffled[row].path, scale=model.resize.scale)) for row in rows]
        wanted = DOMAINBED if recipe.flip is None else DOMAINBED.without("flip")
        chosen = harmless(wanted, model, pictures, [labels[row] for row in rows], model.classes)
    return chosen if recipe.flip is None else replace(chosen, flip=DOMAINBED.flip if recipe.flip else 0.0)


def _is_uneven(examples: Sequence[LabelledImage]) -> bool:
    (common, most), *_, (rare, least) = Counter(example.label for example in examples).most_common()
    if uneven := most >= _UNEVEN * least:
        log.warning(
            "The classes are uneven: %r has %d training images and %r has %d. They are drawn evenly, and judged by the "
            "mean over classes. More images of the rare ones would help most.",
            *(common, most, rare, least),
        )
    return uneven
