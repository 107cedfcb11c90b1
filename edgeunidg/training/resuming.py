"""The file that an interrupted training resumes from. docs/formats.md has the format."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import write_whole

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_KEY = "edgeunidg-training"

Groups = dict[str, dict[str, Tensor]]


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
    """`key` stands for the images and the recipe."""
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
