"""The safetensors file that an interrupted training resumes from.

Its metadata key `edgeunidg-training` has `format_version`, the `step`, the `best` step with its score, the fp16
`scaler`, and a `key` that stands for the images and the recipe. Its tensors are named `GROUP/NAME`, and the groups are
`model`, `average`, `best`, `helpers`, `random`, and `adam.N` for each weight.
"""

import hashlib
import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from edgeunidg.data.split import Splits
from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import write_whole
from edgeunidg.models.classifier import Classifier
from edgeunidg.training.recipe import Pace, Recipe

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_KEY = "edgeunidg-training"

Groups = dict[str, dict[str, Tensor]]


def progress_key(recipe: Recipe, pace: Pace, splits: Splits, model: Classifier, teacher: Classifier | None) -> str:
    """Differs once an option or an image has changed. The format calls the pace `Schedule`, and has no open `flip`."""
    parts = splits.training, splits.validation, splits.unlabelled
    images = [[(x.path.name, x.label, x.path.stat().st_size) for x in part] for part in parts]
    recipe = replace(recipe, flip=recipe.flip is not False)
    text = ascii([recipe, pace, images, model.fingerprint(), teacher and teacher.fingerprint()])
    return hashlib.sha256(text.replace("), Pace(", "), Schedule(", 1).encode()).hexdigest()[:10]


def save_progress(path: Path, key: str, groups: Mapping[str, Mapping[str, Tensor]], facts: dict[str, Any]) -> None:
    tensors = {
        f"{group}/{name}": x.detach().cpu().contiguous().clone()
        for group in groups
        for name, x in groups[group].items()
    }
    about = json.dumps({"format_version": FORMAT_VERSION, "key": key, **facts})
    try:
        write_whole(path, safetensors.torch.save(tensors, {_KEY: about}))
    except UserError as error:
        log.warning("%s Training goes on, but could not resume from here.", error)


def load_progress(path: Path, key: str) -> tuple[Groups, dict[str, Any]] | None:
    if not path.exists():
        return None
    try:
        with safe_open(path, "pt") as file:
            facts, groups = json.loads(file.metadata()[_KEY]), Groups()
            check_format(path, facts["format_version"], FORMAT_VERSION)
            for name in file.keys():  # noqa: SIM118
                group, _, own = name.partition("/")
                groups.setdefault(group, {})[own] = file.get_tensor(name)
    except (OSError, SafetensorError, ValueError, LookupError, TypeError) as error:
        raise UserError(f"Cannot resume from {path}: {first_line(error)}. Delete it to start again.") from error
    if facts["key"] != key:
        log.warning("%s is of a training with other images or options. This one starts afresh, and replaces it.", path)
        return None
    return groups, facts
