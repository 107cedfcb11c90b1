"""Checkpoints of Hugging Face transformers: ViT, DINOv2 and ResNet. The library itself is not needed."""

import logging
import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from PIL import Image
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.errors import UserError, some
from edgeunidg.models.architectures import build_network
from edgeunidg.models.classifier import Blueprint
from edgeunidg.models.importers.foreign import Foreign, class_names, imagenet_names
from edgeunidg.models.importers.places import PREPROCESSOR, Place
from edgeunidg.models.importers.weights import Weights, fitting, read_json
from edgeunidg.pictures.resize import Resize

log = logging.getLogger(__name__)

_CROPPED = {"image_mean": IMAGENET_DEFAULT_MEAN, "image_std": IMAGENET_DEFAULT_STD, "resample": 3}
_USUAL_PREPROCESSING: dict[str, dict[str, Any]] = {
    "vit": {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "resample": 2},
    "dinov2": _CROPPED | {"size": {"shortest_edge": 256}, "crop_size": 224},
    "resnet": _CROPPED | {"size": 224, "crop_pct": 0.875},
}
_FIXED = {
    "num_channels": 3,
    "use_swiglu_ffn": False,
    "embedding_size": 64,
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
}
"""Options of which only the usual value is rebuilt."""
_TRANSFORMER_KEYS = {
    r"embeddings\.cls_token": "cls_token",
    r"embeddings\.position_embeddings": "pos_embed",
    r"embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^encoder\.layer": "blocks",
    r"attention\.attention": "attn",
    r"attention\.output\.dense": "attn.proj",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
    "^layernorm": "norm",
    "^classifier": "head",
}
_RESNET_KEYS: dict[str, Any] = {
    r"embedder\.embedder": "layer.0",
    r"^encoder\.stages\.(\d+)\.layers": lambda match: f"layer{int(match[1]) + 1}",
    r"layer\.(\d)\.convolution": lambda match: f"conv{int(match[1]) + 1}",
    r"layer\.(\d)\.normalization": lambda match: f"bn{int(match[1]) + 1}",
    r"shortcut\.convolution": "downsample.0",
    r"shortcut\.normalization": "downsample.1",
    r"^classifier\.1": "fc",
}


def read(place: Place, config: dict[str, Any], size: int | None, *, pretrained: bool) -> Foreign:
    kind = _check_supported(place.name, config)
    resize, mean, std = _preprocessing(place, kind, config)
    resize = replace(resize, height=size, width=size) if size else resize
    arguments = _resnet_arguments(config) if kind == "resnet" else _transformer_arguments(kind, config, resize)
    blueprint = Blueprint(f"transformers:{kind}", resize, mean, std, arguments)
    weights = _renamed(place, kind) if pretrained else {}
    head = "fc" if kind == "resnet" else "head"
    count = len(weights.get(f"{head}.weight", ()))
    network: Any = build_network(blueprint.architecture, arguments, count or 1)
    if pretrained:
        if not count:
            weights |= network.get_submodule(head).state_dict(prefix=f"{head}.")
        if "pos_embed" in weights:
            weights["pos_embed"] = _resampled(weights["pos_embed"], network.patch_embed.grid_size)
        with fitting(place.name, f"the {kind} of its config.json"):
            network.load_state_dict(weights)
    return Foreign(network, blueprint, count, "classifier", **_names(count, config.get("id2label")))


def _check_supported(name: str, config: dict[str, Any]) -> str:
    if (kind := config["model_type"]) not in _USUAL_PREPROCESSING:
        raise UserError(
            f"{name} is a transformers model of the type {kind!r}, and only {', '.join(_USUAL_PREPROCESSING)} can be "
            "read. If it classifies images, timm may have the same weights."
        )
    for key, usual in (_FIXED | {"hidden_act": "relu" if kind == "resnet" else "gelu"}).items():
        if config.get(key, usual) != usual:
            raise UserError(f"{name} has {key} = {config[key]!r}, and only {usual!r} can be read.")
    if config.get("problem_type") not in (None, "single_label_classification"):
        raise UserError(f"{name} is for {config['problem_type']}, and edgeunidg gives each picture one class.")
    return kind


def _preprocessing(place: Place, kind: str, config: dict[str, Any]) -> tuple[Resize, Any, Any]:
    usual = {"size": config.get("image_size", 224)} | _USUAL_PREPROCESSING[kind]
    if file := place.find(PREPROCESSOR):
        given = {key: value for key, value in read_json(file).items() if value is not None}
    else:
        log.warning("%s has no %s, so the usual preprocessing of a %s is assumed.", place.name, PREPROCESSOR, kind)
        given = usual
    rule = usual | given
    size, method = rule["size"], Image.Resampling(rule["resample"]).name.lower()
    height, width = _sides(size)
    if "crop_pct" in given:  # ConvNeXt's processor, which ResNet has too
        mode, share = ("center", rule["crop_pct"]) if height < 384 else ("squash", 1.0)
        resize = Resize(height, width, mode, share, method)
    elif "crop_size" in given and given.get("do_center_crop", True):
        mode = "squash" if isinstance(size, dict) and "height" in size else "center"
        kept = _sides(rule["crop_size"])
        resize = Resize(*kept, mode, min(1.0, kept[0] / height), method)
    else:
        resize = Resize(height, width, interpolation=method)
    scale = 255 * (rule.get("rescale_factor", 1 / 255) if rule.get("do_rescale", True) else 1)
    moments = (rule["image_mean"], rule["image_std"]) if rule.get("do_normalize", True) else (0.0, 1.0)
    mean, std = (tuple(x / scale for x in (v if isinstance(v, Iterable) else [v] * 3)) for v in moments)
    return resize, mean, std


def _sides(size: Any) -> tuple[int, int]:
    if isinstance(size, dict) and "height" in size:
        return size["height"], size["width"]
    side = size["shortest_edge"] if isinstance(size, dict) else size
    return side, side


def _transformer_arguments(kind: str, config: dict[str, Any], resize: Resize) -> dict[str, Any]:
    width = config["hidden_size"]
    return {
        "img_size": [resize.height, resize.width],
        "patch_size": config["patch_size"],
        "embed_dim": width,
        "depth": config["num_hidden_layers"],
        "num_heads": config["num_attention_heads"],
        "mlp_ratio": config["mlp_ratio"] if kind == "dinov2" else (config["intermediate_size"] + 0.5) / width,
        "qkv_bias": config.get("qkv_bias", True),
        "eps": config["layer_norm_eps"],
    }


def _resnet_arguments(config: dict[str, Any]) -> dict[str, Any]:
    bottleneck = config["layer_type"] == "bottleneck"
    channels = [width // (4 if bottleneck else 1) for width in config["hidden_sizes"]]
    return {"bottleneck": bottleneck, "layers": config["depths"], "channels": channels}


def _renamed(place: Place, kind: str) -> Weights:
    """As timm has them, with each block's query, key and value joined."""
    weights = {}
    for name, tensor in place.weights().items():
        name = name.removeprefix(f"{kind}.")
        for pattern, new in (_RESNET_KEYS if kind == "resnet" else _TRANSFORMER_KEYS).items():
            name = re.sub(pattern, new, name)
        weights[name] = tensor.float() if tensor.is_floating_point() else tensor
    for name in [name for name in weights if ".query." in name]:
        parts = [weights.pop(name.replace("query", part)) for part in ("query", "key", "value")]
        weights[name.replace("query", "qkv")] = torch.cat(parts)
    if unused := [name for name in weights if name.startswith(("pooler.", "embeddings.mask_token"))]:
        log.info("%s has weights that classifying does not use: %s.", place.name, some(unused))
    return {name: tensor for name, tensor in weights.items() if name not in unused}


def _resampled(positions: Tensor, grid: tuple[int, int]) -> Tensor:
    """As transformers does it. timm's own way has antialiasing, which changes DINOv2's features."""
    side = math.isqrt(positions.shape[1] - 1)
    if positions.shape[1] - 1 == math.prod(grid) != side * side or grid == (side, side):
        return positions
    patches = F.interpolate(positions[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2), grid, mode="bicubic")
    return torch.cat([positions[:, :1], patches.flatten(2).mT], dim=1)


def _names(count: int, labels: dict[str, str] | None) -> dict[str, Any]:
    if count == 1000 and labels and labels.get("0", "").startswith("tench"):
        return imagenet_names()
    return class_names(count, labels)
