"""One save, which is a safetensors file.

Its metadata key `edgeunidg-state` holds JSON with `format_version`, hashes of the `model` and its `statistics`, the
`method` and `gradients` that it was learnt with, the Unix `time`, and any `crops` by region. The key `checksum` covers
that text and every tensor. The tensors are the method's (`adapter.*`) and the shift signal's (`shift.*`). Trained
weights and Adam's moments are flat vectors: the parameters in module order, channels-last, each padded to a multiple of
64.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import safe_open

from edgeunidg.errors import UserError, check_format
from edgeunidg.files import checksum

FORMAT_VERSION = 1
_KEY = "edgeunidg-state"

Tensors = Mapping[str, NDArray[Any]]
Crops = dict[str, str]
"""What each region shows, by its name. The only region of a plain stream is called ""."""


@dataclass(frozen=True)
class Owner:
    """What a state can be used with."""

    model: str
    statistics: str | None
    method: str
    gradients: str

    def check_model(self, fingerprint: str, folder: Path) -> None:
        if self.model != fingerprint:
            raise from_another_model(folder)

    def check(self, other: "Owner", folder: Path) -> None:
        if (self.model, self.statistics) != (other.model, other.statistics):
            raise from_another_model(folder)
        if self != other:
            options = f"--method {self.method}" + f" --gradients {self.gradients}" * (self.method == other.method)
            exporting = " An export can start from it: see `edgeunidg export --state`."
            hint = exporting * (self.method == other.method and other.gradients == "none")
            raise UserError(f"The state in {folder} was learnt with {options}. Use that, {_cure(folder)}.{hint}")


def from_another_model(folder: Path) -> UserError:
    return UserError(f"The state in {folder} is from another model. Give that --model, {_cure(folder)}.")


def _cure(folder: Path) -> str:
    return f"give another --state folder, or run `edgeunidg state reset {folder}`"


@dataclass(frozen=True)
class Save:
    path: Path
    owner: Owner
    time: float
    tensors: Tensors
    crops: Crops
    """Empty if they are not known."""


def encode(owner: Owner, tensors: Tensors, crops: Crops) -> bytes:
    about = json.dumps({"format_version": FORMAT_VERSION, **asdict(owner), "time": time.time(), "crops": crops})
    return safetensors.numpy.save(dict(tensors), {_KEY: about, "checksum": _checksum(about, tensors)})


def read(path: Path) -> Save:
    path.open("rb").close()  # safetensors does not tell one OSError from another
    with safe_open(path, "np") as file:
        metadata = file.metadata() or {}
        tensors = {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
    # Before the version, or a flipped bit there would stop the stream for good. So no later format may change this.
    if _checksum(metadata[_KEY], tensors) != metadata["checksum"]:
        raise ValueError("its checksum does not match")
    about = json.loads(metadata[_KEY])
    check_format(path, about["format_version"], FORMAT_VERSION)
    owner = Owner(about["model"], about["statistics"], about["method"], about["gradients"])
    return Save(path, owner, about["time"], tensors, about.get("crops", {}))


def _checksum(about: str, tensors: Tensors) -> str:
    shapes = json.dumps({name: [f"torch.{x.dtype}", *x.shape] for name, x in tensors.items()}, sort_keys=True)
    return checksum({**tensors, about + shapes: np.empty(0)})
