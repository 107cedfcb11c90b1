"""From a labelled folder and a recipe to a source model."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch

from edgeunidg.backends.devices import choose_device
from edgeunidg.data.folders import scan
from edgeunidg.errors import UserError, some
from edgeunidg.files import short_hash
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.training.dataset import TEST, Example, Splits, class_indices, hold_out, readable, split
from edgeunidg.training.defaults import fitted_schedule, fitted_size
from edgeunidg.training.descent import Best, Descent
from edgeunidg.training.distillation import Distillation, consult
from edgeunidg.training.features import FrozenFeatures
from edgeunidg.training.importing import add_statistics
from edgeunidg.training.layout import survey
from edgeunidg.training.probing import Labelled, fit_head
from edgeunidg.training.recipe import Recipe
from edgeunidg.training.scoring import Score, evaluate

log = logging.getLogger(__name__)

_WARMING_IMAGES = 1000


@dataclass(frozen=True)
class Trained:
    model: Classifier
    validation: Score
    holdout: Score | None
    best_step: int
    steps: int
    """Fewer than `planned` after a Ctrl-C. A probe takes none."""
    validation_examples: Sequence[Example] = field(default=(), repr=False)
    test: Score | None = None
    """On the dataset's own test split."""
    planned: int = 0


def train(
    data: str | os.PathLike[str],
    recipe: Recipe | None = None,
    *,
    device: str = "auto",
    workers: int | None = None,
    on_step: Callable[[int, float | None], None] = lambda step, best: None,
    on_progress: Callable[[str, int, int], None] = lambda stage, done, total: None,
    resume: str | os.PathLike[str] | None = None,
    score_holdout: bool = True,
) -> Trained:
    """Train on a labelled folder. Ctrl-C ends it early, with the best model so far.

    Progress is kept in the file `resume`, and the same call goes on from there. The file is deleted at the end.
    """
    recipe, chosen = recipe or Recipe(), choose_device(device)
    source, target = hold_out(survey(Path(data), recipe.layout).report(), recipe.holdout)
    classes = list(dict.fromkeys(example.label for example in source))
    teacher = load_model(recipe.teacher).placed(chosen) if recipe.teacher else None
    with torch.random.fork_rng(devices=[chosen] if chosen.type == "cuda" else []):
        torch.manual_seed(recipe.seed % 2**63)
        model = from_backbone(recipe.backbone, classes, recipe.size, pretrained=recipe.pretrained)
        splits = _divide(source, classes, recipe)
        if size := fitted_size(recipe, model, splits.training):
            model = from_backbone(recipe.backbone, classes, size, pretrained=recipe.pretrained)
        model = model.placed(chosen)
        schedule, encode, noted = fitted_schedule(recipe, model, splits), None, {}
        on_images = _counting(on_progress, len(splits.training) + len(splits.validation) + len(splits.unlabelled))
        if recipe.probe:
            encode, steps = FrozenFeatures(model, mixed_precision=recipe.mixed_precision), 0
            best = _probe(model, encode, splits, on_images, balance=schedule.balance)
        else:
            key = short_hash([recipe, schedule, splits.stamp(), model.fingerprint(), teacher and teacher.fingerprint()])
            lessons = consult(teacher, model, splits, recipe.mixed_precision, on_images) if teacher else None
            if schedule.warm_start:
                _warm_start(model, splits, lessons, balance=schedule.balance)
            descent, file = Descent(model, recipe, schedule, splits, lessons), Path(resume) if resume else None
            if workers is None:
                workers = min(12, (os.cpu_count() or 1) - 1) if chosen.type == "cuda" else 0

            def report(step: int, accuracy: float | None) -> None:
                on_step(step, accuracy)
                on_progress("training", step, schedule.steps)

            best, steps = descent.run(workers, report, file, key), descent.step
            if schedule.balance:
                noted["head_start"] = dict(zip(classes, descent.head_start.tolist(), strict=True))
    model.load_state_dict(best.weights)
    add_statistics(model, splits.training, recipe.seed, encode)
    used = asdict(recipe) | {"size": model.resize.height} | ({} if recipe.probe else asdict(schedule))
    model.provenance = {"trained_with": used, "step": best.step, "validation": best.score.accuracy, **noted}
    unseen = [x for x in target if x.label in classes and score_holdout], splits.test
    holdout, test = (evaluate(model, part, encode) if part else None for part in unseen)
    if resume and not recipe.probe and steps == schedule.steps:
        Path(resume).unlink(missing_ok=True)
    return Trained(model.cpu(), best.score, holdout, best.step, steps, splits.validation, test, schedule.steps)


def _counting(on_progress: Callable[[str, int, int], None], total: int) -> Callable[[int], None]:
    done = 0

    def count(images: int) -> None:
        nonlocal done
        on_progress("reading the images' features", done := done + images, total)

    return count


def _divide(source: Sequence[Example], classes: Sequence[str], recipe: Recipe) -> Splits:
    training, validation = split(readable([x for x in source if x.split != TEST]), recipe.seed, recipe.group)
    if len(classes) < 2:
        raise UserError(f"There is only one class, {classes[0]!r}. Add a folder for another, such as 'empty'.")
    counts = Counter(example.label for example in training)
    if empty := [name for name in classes if not counts[name]]:
        raise UserError(f"The class {empty[0]!r} has no readable image. Add some, or remove its folder.")
    if not validation:
        raise UserError("Nothing is left to validate on. Give a class at least two images (or groups, with --group).")
    if untested := sorted(counts.keys() - {example.label for example in validation}):
        named = some(f"{name!r} ({counts[name]} for training)" for name in untested)
        log.warning("No image is left to validate on for %s, so its accuracy is unknown. Add more.", named)
    splits = Splits(training, validation, [x for x in source if x.split == TEST])
    return replace(splits, unlabelled=_unlabelled(Path(recipe.unlabelled), source)) if recipe.unlabelled else splits


def _unlabelled(folder: Path, labelled: Sequence[Example]) -> list[Example]:
    if not folder.is_dir():
        raise UserError(f"--unlabelled {folder} is not a folder. Give one with images.")
    listing, known = scan(folder), {x.path.resolve() for x in labelled}
    found = readable([Example(path, "", "/unlabelled") for path in listing.images if path.resolve() not in known])
    if not found:
        raise UserError(f"--unlabelled {folder} has no readable image that is not in --data.{listing.remarks()}")
    log.info("Read %d unlabelled images from %s.%s", len(found), folder, listing.remarks())
    return found


def _warm_start(model: Classifier, splits: Splits, distillation: Distillation | None, *, balance: bool) -> None:
    """A random head's first gradients would scramble the pretrained features, and a short run never recovers."""
    rows, encode = _thinned(splits.training), FrozenFeatures(model, mixed_precision=False)
    training = _encoded(model, encode, [splits.training[row] for row in rows])
    validation = _encoded(model, encode, [splits.validation[row] for row in _thinned(splits.validation)])
    model.head = fit_head(training, validation, len(model.classes), balance=balance)
    if distillation:
        distillation.align(training[0], rows)


def _thinned(examples: Sequence[Example]) -> list[int]:
    """Evenly spaced rows, and one of any class that they miss."""
    rows = list(range(0, len(examples), 1 + len(examples) // _WARMING_IMAGES))
    present = {examples[row].label for row in rows}
    return rows + list({x.label: row for row, x in enumerate(examples) if x.label not in present}.values())


def _encoded(
    model: Classifier,
    encode: FrozenFeatures,
    examples: Sequence[Example],
    on_images: Callable[[int], None] = lambda _: None,
) -> Labelled:
    features = encode.of(examples, on_images)
    if not features.isfinite().all():
        raise UserError("The backbone gives values that are not finite. Try --no-mixed-precision, or another.")
    return features, class_indices(examples, model.classes).to(features.device)


def _probe(
    model: Classifier, encode: FrozenFeatures, splits: Splits, on_images: Callable[[int], None], *, balance: bool
) -> Best:
    training, validation = (_encoded(model, encode, x, on_images) for x in (splits.training, splits.validation))
    model.head = fit_head(training, validation, len(model.classes), balance=balance)
    return Best(0, evaluate(model, splits.validation, encode), model.state_dict())
