"""The model file: one safetensors file that describes itself. docs/formats.md has its metadata.

The architecture's name is timm's, `torchvision:NAME`, or `transformers:` and `vit`, `dinov2` or `resnet`, whose weights
have timm's names. The checksum is SHA-256 over each tensor's name and bytes, in order of name. The source statistics
are these tensors:

- `statistics.mean` and `.square`, [classes, channels], are of each BatchNorm2d's input, in module order.
- `statistics.spread`, [channels], is the mean squared distance of an image's (mean, deviation) from its class's.
- `statistics.prototypes`, [classes, width], is the mean unit feature, and `.centre`, [width], the mean feature.
- `statistics.counts`, [classes], has the images measured. A class with none holds the pooled values.
"""

import json
import os
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import safetensors.torch
import timm
from safetensors import SafetensorError, safe_open
from torch import Tensor

from edgeunidg.errors import UserError, check_format, first_line
from edgeunidg.files import write_whole
from edgeunidg.models.architectures import is_known
from edgeunidg.models.classifier import Blueprint, Classifier, SourceStatistics, checksum
from edgeunidg.models.importers.weights import other_format
from edgeunidg.pictures.resize import Resize

FORMAT_VERSION = 2
"""It adds the levels. A model that has none is written as version 1, which earlier releases read."""
_KEY = "edgeunidg"
_STATISTICS = "statistics."


def save_model(model: Classifier, path: str | os.PathLike[str]) -> None:
    """Write a model file, whole or not at all."""
    write_whole(Path(path), serialise(model))


def serialise(model: Classifier) -> bytes:
    tensors = dict(model.state_dict())
    if model.statistics is not None:
        tensors |= {_STATISTICS + name: value for name, value in vars(model.statistics).items()}
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    description = {
        "format_version": FORMAT_VERSION if model.resize.levels else 1,
        **model.blueprint.stored(),
        "classes": model.classes,
        "provenance": model.provenance,
        "checksum": checksum(tensors),
    }
    return safetensors.torch.save(tensors, {_KEY: json.dumps(description)})


def is_model_file(name: str) -> bool:
    """As against another library's weights, or a name."""
    with suppress(OSError, SafetensorError), safe_open(name, "pt") as file:
        return _KEY in (file.metadata() or {})
    return False


def load_model(path: str | os.PathLike[str]) -> Classifier:
    """Open a file written by `train`, `import` or `save_model`."""
    path = Path(path)
    make_one = "Make a model file with `edgeunidg train` or `edgeunidg import`."
    if not path.is_file():
        raise UserError(f"The model {path} {'is a folder' if path.is_dir() else 'does not exist'}. {make_one}")
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise UserError(f"{path} holds weights, but is not an edgeunidg model. {make_one}")
            description = json.loads(metadata[_KEY])
            _check_supported(path, description)
            return _build(description, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except OSError as error:
        raise UserError(f"Cannot read the model {path}: {first_line(error)}. Check its permissions.") from error
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError, AssertionError) as error:
        if isinstance(error, SafetensorError):
            _explain_other_kinds(path)
        raise UserError(
            f"{path} is damaged, or is not a model file ({first_line(error)}). Copy it again, or make a new one "
            "with `edgeunidg train` or `edgeunidg import`."
        ) from error


def _explain_other_kinds(path: Path) -> None:
    if path.suffix.lower() in (".pth", ".pt", ".ckpt", ".bin"):
        raise UserError(f"{path} is torch's kind of file, not a model file. Make one of it with `edgeunidg import`.")
    if kind := other_format(path):
        exported = " If `export` wrote it, `stream` takes the folder that it is in." * ("ONNX" in kind)
        raise UserError(f"{path} is {kind}, not a model file.{exported} `edgeunidg import` takes torch weights.")


def _check_supported(path: Path, description: dict[str, Any]) -> None:
    check_format(path, description["format_version"], FORMAT_VERSION)
    if not is_known(description["architecture"]):
        raise UserError(
            f"{path} needs the architecture {description['architecture']!r}, which timm {timm.__version__} "
            "does not have. Upgrade timm and edgeunidg."
        )


def _build(description: dict[str, Any], tensors: dict[str, Tensor]) -> Classifier:
    blueprint = Blueprint(
        description["architecture"],
        Resize(**description["resize"]),
        tuple(description["mean"]),
        tuple(description["std"]),
        description["arguments"],
    )
    if checksum(tensors) != description["checksum"]:
        raise ValueError("its checksum does not match")
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ValueError("it holds values that are not finite")
    model = Classifier(blueprint, description["classes"])
    model.provenance = description["provenance"]
    if _STATISTICS + "mean" in tensors:
        model.statistics = SourceStatistics(
            **{field.name: tensors.pop(_STATISTICS + field.name) for field in fields(SourceStatistics)}
        )
    model.load_state_dict(tensors)
    return model
