"""torchvision's state dicts. One does not name its architecture, so that is told from its weights' names and shapes."""

import hashlib
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from natsort import natsort_keygen
from torchvision.models import get_model_weights

from edgeunidg.errors import UserError
from edgeunidg.models.architectures import TORCHVISION, build_network, find_heads, torchvision_names
from edgeunidg.models.classifier import Blueprint
from edgeunidg.models.importers.foreign import Foreign, class_names, imagenet_names
from edgeunidg.models.importers.weights import Weights, fitting, read_checkpoint
from edgeunidg.pictures.resize import Resize

log = logging.getLogger(__name__)

_NAMES = ("classes", "class_names", "idx_to_class")
"""The keys under which training scripts keep the class names, besides `class_to_idx`."""


def read(path: Path, size: int | None) -> Foreign:
    weights, checkpoint = read_checkpoint(path)
    weights = {re.sub(r"(denselayer\d+\.\w+)\.([12])", r"\1\2", name): x for name, x in weights.items()}  # as of old
    architecture = _closest(path, weights)
    release, own = _release(path, architecture)
    rule = release.transforms()
    side, share = size or rule.crop_size[0], min(1.0, rule.crop_size[0] / rule.resize_size[0])
    resize = Resize(side, side, "center", share, rule.interpolation.value)
    if not own:
        log.info("%s is a %s. It is taken to have the preprocessing of %s.", path, architecture, release)
    arguments = {"image_size": side} if architecture.startswith(f"{TORCHVISION}vit") else {}
    head, weights, count = _with_head(weights, _skeleton(architecture))
    network = build_network(architecture, arguments, count or 1)
    with fitting(str(path), f"{architecture}, which is the closest"):
        network.load_state_dict(weights)
    names = class_names(count, _listed(checkpoint)) or (imagenet_names() if count == 1000 else {})
    return Foreign(
        network, Blueprint(architecture, resize, tuple(rule.mean), tuple(rule.std), arguments), count, head, **names
    )


def _skeleton(architecture: str) -> Any:
    """With shapes and no values."""
    with torch.device("cpu" if "regnet" in architecture else "meta"):  # RegNet works out its widths in tensors
        return build_network(architecture, {}, 1)


def _closest(path: Path, weights: Weights) -> str:
    given = {(name, x.shape) for name, x in weights.items() if x.ndim}
    likeness, strangers = {"": 0.0}, set[str]()
    if not any(name.startswith("trunk_output") for name in weights):
        strangers.add("regnet")
    for architecture in sorted(torchvision_names(), key=natsort_keygen()):
        if (family := re.findall(r":([a-z]+(?:_v\d)?)", architecture)[0]) not in strangers:
            own = {(name, x.shape) for name, x in _skeleton(architecture).state_dict().items() if x.ndim}
            if len(own - given) <= 2 and len(given - own) <= 2:  # all but the head
                return architecture
            likeness[architecture] = len(own & given) / len(own | given)
            if sum(name in weights for name, _ in own) < 0.1 * min(len(own), len(given)):
                strangers.add(family)  # which spares building the rest of it
    if max(likeness.values()) < 0.5:
        raise UserError(
            f"{path} has weights such as {next(iter(weights))}, which fit no classifier of torchvision that can be "
            "read. If they are from timm or transformers, give a folder that also has their config.json."
        )
    return max(likeness, key=likeness.__getitem__)


def _with_head(weights: Weights, skeleton: Any) -> tuple[str, Weights, int]:
    """The head's usual name, the weights with it under that name, and its classes. Fine-tuning often moves it."""
    (head,) = find_heads(skeleton)
    usual = next(name for name, layer in skeleton.named_modules() if layer is head)
    known = {name for name in skeleton.state_dict() if not name.startswith(f"{usual}.")}
    found = [name for name in weights if name not in known and name.split(".")[0] == usual.split(".")[0]]
    if not found:
        return usual, weights | torch.nn.Linear(head.in_features, 1).state_dict(prefix=f"{usual}."), 0
    if len(found) == 2:
        weights = {f"{usual}.{name.split('.')[-1]}" if name in found else name: x for name, x in weights.items()}
    return usual, weights, len(weights.get(f"{usual}.weight", ()))


def _release(path: Path, architecture: str) -> tuple[Any, bool]:
    """The published weights whose preprocessing applies, and whether the file holds those very weights."""
    releases = get_model_weights(architecture.removeprefix(TORCHVISION))
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    own = [x for x in releases if x.url.endswith((f"/{path.name}", f"-{digest[:8]}.pth"))]
    return (own or list(releases))[0], bool(own)


def _listed(checkpoint: Mapping[str, Any]) -> Any:
    if isinstance(indices := checkpoint.get("class_to_idx"), Mapping):
        return {index: name for name, index in indices.items()}
    return next((checkpoint[key] for key in _NAMES if isinstance(checkpoint.get(key), list | tuple | Mapping)), None)
