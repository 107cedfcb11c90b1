"""Reading a file of weights, and saying how they fail to fit a network."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from edgeunidg.errors import UserError, first_line, some

Weights = dict[str, Tensor]

_HOLDERS = ("state_dict", "model_state_dict", "model_state", "model", "net")
"""The keys under which training scripts keep the weights in a checkpoint."""
_OTHER_FORMATS = {
    ".onnx": "an ONNX graph",
    ".engine": "a TensorRT engine",
    ".tflite": "a TensorFlow Lite model",
    ".pb": "a TensorFlow graph",
    ".h5": "a Keras model",
    ".keras": "a Keras model",
    ".gguf": "a GGUF model",
}


def other_format(path: Path) -> str | None:
    """What the file is, going by its name, if that is something that cannot be imported."""
    return _OTHER_FORMATS.get(path.suffix.lower())


def read_checkpoint(path: Path) -> tuple[Weights, Mapping[str, Any]]:
    """The weights without any wrapper's prefix, and what else the file holds."""
    if kind := other_format(path):
        raise UserError(
            f"{path} is {kind}, and adapting needs the torch network. Give the weights that it was made from."
        )
    try:
        whole = safetensors.torch.load_file(path) if path.suffix.lower() == ".safetensors" else _unpickle(path)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # an unpickler raises all sorts on what is no pickle
        if found := re.search(r"Unsupported global: GLOBAL (\S+)", str(error)):
            raise UserError(
                f"{path} holds a Python object ({found[1]}), and opening that could run code. "
                "Save only the weights: `torch.save(model.state_dict(), path)`."
            ) from error
        cause = "" if "eights only" in str(error) else f" ({first_line(error)})"
        raise UserError(f"{path} is damaged, or is not a file of weights{cause}. Copy it again.") from error
    whole = whole if isinstance(whole, Mapping) else {}
    held: Any = next((whole[key] for key in _HOLDERS if isinstance(whole.get(key), Mapping)), whole)
    if not (weights := {str(name): x for name, x in held.items() if isinstance(x, Tensor)}):
        raise UserError(f"{path} holds no state dict. Save one: `torch.save(model.state_dict(), path)`.")
    levels = map(set, zip(*(name.split(".")[:-1] for name in weights), strict=False))
    # Such as `module.` or `model.`, but not torchvision's own name for a trunk.
    wrapper = len(list(takewhile(lambda names: len(names) == 1 and names != {"features"}, levels)))
    return {name.split(".", wrapper)[-1]: x for name, x in weights.items()}, whole


def _unpickle(path: Path) -> Any:
    if torch.__version__ < "2.6":  # torch compares these as versions
        raise UserError(
            f"{path} is a pickle, which torch {torch.__version__} cannot open safely (CVE-2025-32434). "
            "Use torch 2.6 or later, or save the weights as safetensors."
        )
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                raise UserError(f"{path} is a TorchScript program. Give the state dict that it was made from.")
    return torch.load(path, map_location="cpu", weights_only=True)  # noqa: TID251


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise UserError(f"Cannot read {path}: {first_line(error)}. Correct it.") from error


@contextmanager
def fitting(name: str, architecture: str) -> Iterator[None]:
    """Within this, weights that do not fit are named in a `UserError`."""
    try:
        yield
    except RuntimeError as error:
        missing, extra = ("".join(re.findall(rf"{kind} key.*", str(error))) for kind in ("Missing", "Unexpected"))
        found = {
            "missing": re.findall('"(.+?)"', missing),
            "left over": re.findall('"(.+?)"', extra),
            "of another shape": re.findall(r"size mismatch for (\S+):", str(error)),
        }
        if not any(found.values()):
            raise
        faults = "; ".join(f"{len(keys)} {kind} ({some(keys, 3)})" for kind, keys in found.items() if keys)
        raise UserError(f"The weights of {name} do not fit {architecture}: {faults}.") from error
