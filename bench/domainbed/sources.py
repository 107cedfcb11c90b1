"""The source model for each target domain and seed: given, or trained."""

import json
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgeunidg.bench.domainbed.datasets import Dataset, listing, relative
from edgeunidg.bench.domainbed.jobs import Input, Train, trainer_name
from edgeunidg.bench.domainbed.store import Store
from edgeunidg.bench.keys import digest, file_digest
from edgeunidg.bench.scenarios.domains import read_held_out
from edgeunidg.errors import UserError
from edgeunidg.files import write_whole
from edgeunidg.models.backbones import short_name
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.pretrained import local_files, resolve_architecture
from edgeunidg.pictures.augment import DOMAINBED
from edgeunidg.training.recipe import Recipe

log = logging.getLogger(__name__)

GIVEN = "given"
Place = tuple[Dataset, str, int]
"""A target domain, and a seed."""


@dataclass(frozen=True)
class SourceModel:
    dataset: Dataset
    target: str
    seed: int
    backbone: str
    architecture: str
    """By its short name, if it is one of the paper's."""
    trainer: str
    model: Input | None
    """None if its training failed."""
    held_out: Input | None


def trained(
    places: Sequence[Place], recipes: Sequence[Recipe], device: str, store: Store, folder: Path
) -> Iterator[SourceModel]:
    architectures = {recipe.backbone: short_name(resolve_architecture(recipe.backbone)) for recipe in recipes}
    jobs = []
    for recipe in recipes:
        files = local_files(recipe.backbone)
        name = str(files[0].parent if len(files) > 1 else files[0]) if files else recipe.backbone
        digests = tuple(map(file_digest, files))
        for dataset, target, seed in places:
            own = replace(recipe, backbone=name, holdout=target, seed=seed, augmentation=DOMAINBED)
            job = Train(Input(dataset.folder, dataset.fingerprint), own, digests, device, folder.absolute())
            jobs.append((job, dataset, target, seed, recipe))
    store.complete(job for job, *_ in jobs)
    for job, dataset, target, seed, recipe in jobs:
        result = store[job]
        model, held_out = job.outputs(result) if result else (None, None)
        architecture = architectures[recipe.backbone]
        yield SourceModel(dataset, target, seed, recipe.backbone, architecture, trainer_name(recipe), model, held_out)


def given(places: Sequence[Place], model: str, held_out: str | None, folder: Path) -> Iterator[SourceModel]:
    """`{dataset}`, `{domain}` and `{seed}` in the two paths stand for each place's."""
    models: dict[Path, tuple[str, Input, dict[str, object]]] = {}
    lists: dict[tuple[Path, str], Input] = {}
    targets: dict[tuple[str, str], str] = {}
    for dataset, target, seed in places:
        path = _fill(model, dataset, target, seed)
        if path not in models:
            loaded = load_model(path)
            recipe = loaded.provenance.get("trained_with", {})
            models[path] = short_name(loaded.blueprint.architecture), Input.of(path), recipe
        architecture, file, recipe = models[path]
        other = targets.setdefault((dataset.name, file.digest), target)
        if other != target or (recipe.get("holdout") or target) != target:
            raise UserError(
                f"{path} cannot serve for {target}: it is the model for {recipe.get('holdout') or other}. "
                "Each target needs one that never saw it. Put {domain} in --model, or choose --targets."
            )
        unseen = None
        if held_out:
            where = _fill(held_out, dataset, target, seed)
            if (where, dataset.name) not in lists:
                lists[where, dataset.name] = _keep_list(where, dataset, folder)
            unseen = lists[where, dataset.name]
        yield SourceModel(dataset, target, seed, architecture, architecture, GIVEN, file, unseen)


def _fill(pattern: str, dataset: Dataset, target: str, seed: int) -> Path:
    return Path(pattern.replace("{dataset}", dataset.name).replace("{seed}", str(seed)).replace("{domain}", target))


def _keep_list(path: Path, dataset: Dataset, folder: Path) -> Input:
    examples = read_held_out(path, dataset.folder, listing(dataset.folder, dataset.fingerprint))
    if not examples:
        raise UserError(f"{path} lists no image. Give one path a line, relative to {dataset.folder}.")
    names = sorted(set(map(relative, examples)))
    kept = folder / f"{digest(names)}.json"
    write_whole(kept, json.dumps(names))
    return Input.of(kept)
