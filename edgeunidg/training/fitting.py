"""From a labelled folder and a recipe to a source model."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import torch

from edgeunidg.backends.devices import choose_device
from edgeunidg.data.folders import scan
from edgeunidg.data.labelled import TEST, LabelledImage, readable
from edgeunidg.data.layout import survey
from edgeunidg.data.split import Splits, hold_out, split
from edgeunidg.errors import UserError, some
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.pictures.augment import Augmentation
from edgeunidg.teaching.pictures import ID, read_origin
from edgeunidg.training.defaults import fitted_augmentation, fitted_pace, fitted_size
from edgeunidg.training.descent import Descent, in_training
from edgeunidg.training.distillation import Distillation, consult
from edgeunidg.training.features import FrozenFeatures
from edgeunidg.training.heads import fit_head
from edgeunidg.training.importing import add_statistics, set_levels
from edgeunidg.training.loader import Draws, class_indices, evened
from edgeunidg.training.objectives import SourceLoss
from edgeunidg.training.penalties import TRAINERS, make_penalty
from edgeunidg.training.recipe import Pace, Recipe
from edgeunidg.training.resuming import progress_key
from edgeunidg.training.scoring import Score, calibrate, evaluate, logits_of

log = logging.getLogger(__name__)

_WARMING_VIEWS = 300, 1000  # of the validation images, and of the training images


@dataclass(frozen=True)
class Trained:
    model: Classifier
    validation: Score
    holdout: Score | None
    best_step: int
    steps: int
    """Fewer than `planned` after a Ctrl-C. A probe takes none."""
    validation_examples: Sequence[LabelledImage] = field(default=(), repr=False)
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
        set_levels(model, recipe.levels, splits.training)
        if teacher and not teacher.resize.levels:
            set_levels(teacher, model.resize.levels, [])
        pace = fitted_pace(recipe, model, splits)
        used = asdict(recipe) | {"size": model.resize.height}
        on_images = _counting(on_progress, len(splits.training) + len(splits.validation) + len(splits.unlabelled))
        if recipe.probe:
            encode = FrozenFeatures(model, mixed_precision=recipe.mixed_precision)
            parts = splits.training, splits.validation
            seen, held = ((encode.of(part, on_images), class_indices(part, classes)) for part in parts)
            model.head = fit_head(seen, held, len(classes), balance=pace.balance)
            model.provenance = {"trained_with": used, "step": 0}
            validation = evaluate(model, splits.validation, encode)
            steps = 0
        else:
            encode = None
            key = progress_key(recipe, pace, splits, model, teacher)
            distillation = consult(teacher, model, splits, recipe.mixed_precision, on_images) if teacher else None
            augmentation = fitted_augmentation(recipe, model, splits.training)
            if pace.warm_start:
                features, rows = _warm_start(model, recipe, splits, pace, augmentation)
                if distillation:
                    distillation.align(features, rows)
            draws = _draws(model, [*splits.training, *splits.unlabelled], pace, augmentation, recipe.seed)
            objective = _objective(model, recipe, splits, pace, distillation, len(draws.domains))
            descent = Descent(model, objective, recipe, pace, splits.validation)
            if workers is None:
                workers = min(12, (os.cpu_count() or 1) - 1) if chosen.type == "cuda" else 0

            def report(step: int, accuracy: float | None) -> None:
                on_step(step, accuracy)
                on_progress("training", step, pace.steps)

            best = descent.run(draws, report, workers, Path(resume) if resume else None, key)
            used |= asdict(pace) | {"flip": bool(augmentation.flip), "augmentation": asdict(augmentation)}
            model.provenance |= {"trained_with": used, "step": best.step}
            if not recipe.steps:  # DomainBed's recipes leave the logits as they are trained
                scale = calibrate(model, logits_of(model, splits.validation))
                if head_start := model.provenance.get("head_start"):
                    model.provenance["head_start"] = {name: scale * x for name, x in head_start.items()}
            validation = best.score
            steps = descent.step
    model.provenance["validation"] = validation.accuracy
    if (teacher and teacher.from_words) or any(read_origin(x.path).by_words for x in splits.training):
        model.provenance["from_words"] = True
    if examples := {x.path.stem: x.label for x in splits.training if ID.fullmatch(x.path.stem)}:
        model.provenance["examples"] = examples
    add_statistics(model, splits.training, recipe.seed, encode)
    unseen = [x for x in target if x.label in classes and score_holdout], splits.test
    holdout, test = (evaluate(model, part, encode) if part else None for part in unseen)
    if resume and not recipe.probe and steps == pace.steps:
        Path(resume).unlink(missing_ok=True)
    best_step = model.provenance["step"]
    return Trained(model.cpu(), validation, holdout, best_step, steps, splits.validation, test, pace.steps)


def _draws(
    model: Classifier, images: Sequence[LabelledImage], pace: Pace, augmentation: Augmentation, seed: int
) -> Draws:
    """The same number from each domain."""
    labels = [image.label for image in images]
    domains = []
    for name in dict.fromkeys(image.domain for image in images):
        rows = [row for row, image in enumerate(images) if image.domain == name]
        domains.append((evened(rows, labels) if pace.balance else rows, pace.batch_size))
    return Draws([image.path for image in images], domains, model.resize, augmentation, seed)


def _objective(
    model: Classifier, recipe: Recipe, splits: Splits, pace: Pace, distillation: Distillation | None, domains: int
) -> SourceLoss:
    """This also gives the model's rare classes their head start."""
    labels = class_indices(splits.training, model.classes).to(model.scale.device)
    weight = TRAINERS[recipe.trainer] if recipe.penalty is None else recipe.penalty
    penalty = make_penalty(recipe.trainer, model, domains)
    objective = SourceLoss(labels, penalty, weight, distillation, balance=pace.balance)
    if pace.balance:
        model.head.bias.data += objective.head_start
        model.provenance["head_start"] = dict(zip(model.classes, objective.head_start.tolist(), strict=True))
    return objective


def _counting(on_progress: Callable[[str, int, int], None], total: int) -> Callable[[int], None]:
    done = 0

    def count(images: int) -> None:
        nonlocal done
        done += images
        on_progress("reading the images' features", done, total)

    return count


def _divide(source: Sequence[LabelledImage], classes: Sequence[str], recipe: Recipe) -> Splits:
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


def _unlabelled(folder: Path, labelled: Sequence[LabelledImage]) -> list[LabelledImage]:
    if not folder.is_dir():
        raise UserError(f"--unlabelled {folder} is not a folder. Give one with images.")
    listing, known = scan(folder), {x.path.resolve() for x in labelled}
    found = readable([LabelledImage(path, "", "/unlabelled") for path in listing.images if path.resolve() not in known])
    if not found:
        raise UserError(f"--unlabelled {folder} has no readable image that is not in --data.{listing.remarks()}")
    log.info("Read %d unlabelled images from %s.%s", len(found), folder, listing.remarks())
    return found


@torch.no_grad()
def _warm_start(
    model: Classifier, recipe: Recipe, splits: Splits, pace: Pace, augmentation: Augmentation
) -> tuple[torch.Tensor, list[int]]:
    """Fit the head to features as training will see them. Returns those of the training images, and their rows.

    A random head's first gradients would scramble the pretrained features, and a short run never recovers.
    """
    network = in_training(deepcopy(model), recipe)
    parts = []
    for images, count in zip((splits.validation, splits.training), _WARMING_VIEWS, strict=True):
        views, drawn = zip(*_draws(model, images, pace, augmentation, recipe.seed).sample(count), strict=True)
        features = torch.cat([network.features(batch.to(model.scale.device)) for batch in views])
        rows = torch.cat(drawn)
        parts.append((features, class_indices(images, model.classes)[rows]))
    model.head = fit_head(parts[1], parts[0], len(model.classes), balance=pace.balance)
    return features, rows.tolist()
