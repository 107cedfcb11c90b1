"""Classifiers from timm: by name, from the Hugging Face hub, or from a local timm folder."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from timm.data import ImageNetInfo, infer_imagenet_subset

from edgeunidg.classes import ClassNames
from edgeunidg.errors import UserError, first_line, suggest
from edgeunidg.images import Resize
from edgeunidg.models.backbones import BACKBONES
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Blueprint, Classifier, remove_heads

DEFAULT_MODEL = BACKBONES["mobilenet-v3"]
_FILES = ("config.json", "model.safetensors")


def from_timm(name: str) -> tuple[Classifier, dict[str, int]]:
    """A timm classifier with its own head, and the other names that its classes go by."""
    network, blueprint = _fetch(name, pretrained=True)
    if network.num_classes < 2:
        raise UserError(
            f"{name} is a backbone with no classifier. Train one on it: `edgeunidg train --backbone {name}`."
        )
    classes, aliases = _class_names(network)
    model = _build(name, blueprint, classes)
    images = torch.randint_like(model.blank(2), 256)
    with torch.no_grad():
        expected = network(model.normalise(images))
        heads = remove_heads(network)
        if heads:
            model.encoder.load_state_dict(network.state_dict())
            model.head.weight.copy_(torch.cat([head.weight.flatten(1) for head in heads], dim=1))
            biases = (head.bias for head in heads if head.bias is not None)
            model.head.bias.copy_(sum(biases, torch.zeros(len(classes))) / len(heads))
        if not torch.allclose(model(images), expected, rtol=1e-3, atol=1e-3):
            raise UserError(
                f"{name} does not end in a linear layer with finite outputs, so it cannot be imported as it is. "
                f"Train a head on it: `edgeunidg train --backbone {name}`."
            )
    model.provenance = {"imported_from": name}
    return model, aliases


def from_backbone(name: str, classes: Sequence[str], size: int | None = None, *, pretrained: bool = True) -> Classifier:
    """A timm encoder under a new head, for images squashed to `size` (by default, its own size)."""
    if name.endswith(".safetensors") or os.path.isfile(name):  # noqa: PTH113 (Path's raises for a long name)
        return _from_model_file(name, classes, size, pretrained=pretrained)
    network, blueprint = _fetch(name, pretrained=pretrained, size=size)
    resize = Resize(size or blueprint.resize.height, size or blueprint.resize.width)
    model = _build(name, replace(blueprint, resize=resize), classes)
    if pretrained:
        # Some backbones have layers before the head that exist only if they have a head.
        known = model.encoder.state_dict()
        model.encoder.load_state_dict(known | {k: v for k, v in network.state_dict().items() if k in known})
    return model


def _from_model_file(name: str, classes: Sequence[str], size: int | None, *, pretrained: bool) -> Classifier:
    """The classes that it knows keep their rows of its head."""
    earlier = load_model(name)
    resize = replace(earlier.resize, height=size, width=size) if size else earlier.resize
    model = _build(name, replace(earlier.blueprint, resize=resize), classes)
    if pretrained:
        model.encoder.load_state_dict(earlier.encoder.state_dict())
        for row, known in enumerate(map(ClassNames(earlier.classes).find, classes)):
            if known is not None:
                model.head.weight.data[row], model.head.bias.data[row] = (
                    earlier.head.weight[known],
                    earlier.head.bias[known],
                )
    return model


def local_files(name: str) -> list[Path]:
    """Those of a timm folder, or none if timm knows the name or the hub holds it."""
    locator = _located(name)[0]
    folder = Path(locator.removeprefix("local-dir:"))
    return [folder / file for file in _FILES] if locator.startswith("local-dir:") else []


def resolve_architecture(name: str) -> str:
    return _located(name)[1]["architecture"]


def _located(name: str) -> tuple[str, dict[str, Any]]:
    with _explained(name):
        return _locate(name)


def _build(name: str, blueprint: Blueprint, classes: Sequence[str]) -> Classifier:
    try:
        return Classifier(blueprint, classes)
    except (RuntimeError, AssertionError) as error:
        size = f"{blueprint.resize.width} x {blueprint.resize.height}"
        raise UserError(f"{name} cannot take {size} RGB images: {first_line(error)}. Try another size.") from error


def _fetch(name: str, *, pretrained: bool, size: int | None = None) -> tuple[Any, Blueprint]:
    with _explained(name):
        locator, given = _locate(name)
        default = getattr(timm.get_pretrained_cfg(given["architecture"]), "fixed_input_size", False)
        fixed_size = given.get("pretrained_cfg", given).get("fixed_input_size", default)
        arguments = dict(given.get("model_args") or {})
        resized = {"img_size": size} if size and fixed_size else {}
        network = timm.create_model(locator, pretrained=pretrained, **resized).eval()
        config = network.pretrained_cfg
        _, height, width = config["input_size"]
        if fixed_size and (resized or _differs_from_default(config)):
            arguments["img_size"] = size or (height if height == width else [height, width])
        mode = "center" if config.get("crop_mode", "center") == "center" else "squash"
        crop = min(1.0, config.get("crop_pct") or 1.0)
        resize = Resize(height, width, mode, crop, config.get("interpolation", "bilinear"))
        mean, std = tuple(config["mean"]), tuple(config["std"])
        return network, Blueprint(config["architecture"], resize, mean, std, arguments)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, RuntimeError | ValueError | LookupError | TypeError | AssertionError | SafetensorError):
            raise UserError(
                f"timm cannot load {name}: {first_line(error)}. Check its files and the size, or choose another."
            ) from error
        # The hub client's errors share no base class from one release to the next.
        raise UserError(
            f"Cannot get {name} from the Hugging Face hub ({type(error).__name__}). Check the name and the "
            "network, or use a local model: a timm folder for `train` and `import`, a --model file for `stream`."
        ) from error


def _differs_from_default(config: dict[str, Any]) -> bool:
    default = timm.get_pretrained_cfg(config["architecture"])
    return default is None or tuple(default.input_size) != tuple(config["input_size"])


def _locate(name: str) -> tuple[str, dict[str, Any]]:
    """What to ask timm for, and its config.json or as much of one as a name gives."""
    folder = Path(name.removeprefix("local-dir:")).expanduser()
    full = BACKBONES.get(name, name)
    if name.startswith(("hf-hub:", "hf_hub:")):
        repository, _, revision = name.partition(":")[2].partition("@")
        locator, config_file = (
            name,
            Path(hf_hub_download(repository, "config.json", revision=revision or None)),
        )
        hf_hub_download(repository, "model.safetensors", revision=revision or None)  # else timm takes a pickle
    elif timm.is_model(full) and not (folder / "config.json").is_file():
        try:
            fixed_size = bool(getattr(timm.get_pretrained_cfg(full), "fixed_input_size", False))
            return full, {"architecture": full.partition(".")[0], "fixed_input_size": fixed_size}
        except RuntimeError:
            raise _unknown(name) from None
    elif folder.exists():
        for needed in _FILES:
            if not (folder / needed).is_file():
                raise UserError(
                    f"{folder} is not a timm folder: it has no {needed}. Pickled weights are never opened; "
                    "save the model with `timm.models.save_for_hf(model, folder, safe_serialization=True)`."
                )
        locator, config_file = f"local-dir:{folder.resolve()}", folder / "config.json"
    else:
        raise _unknown(name)
    return locator, json.loads(config_file.read_text(encoding="utf-8"))


def _unknown(name: str) -> UserError:
    known = timm.list_pretrained() if "." in name else [*BACKBONES, *timm.list_models()]
    return UserError(
        f"Unknown backbone {name!r}: give a timm model's name, hf-hub:org/repo, or a timm folder."
        + suggest(name, known)
    )


def _class_names(network: Any) -> tuple[list[str], dict[str, int]]:
    config, count = network.pretrained_cfg, network.num_classes
    names, descriptions = config.get("label_names"), config.get("label_descriptions")
    if isinstance(names, dict):
        names = [names.get(str(index), index) for index in range(count)]
    if not names and (subset := infer_imagenet_subset(network)):
        info = ImageNetInfo(subset)
        names, descriptions = info.label_names(), info.label_descriptions()
    names = [str(name) for name in names or range(count)]
    if len(names) != count:
        raise UserError(f"The model has {count} classes but {len(names)} label_names. Correct its config.json.")
    if isinstance(descriptions, dict):
        descriptions = [descriptions.get(name, name) for name in names]
    readable = [text.split(",")[0].strip() for text in descriptions] if descriptions else names
    uses = Counter(readable)
    unique = [
        text if uses[text] == 1 else f"{text} ({index if text == name else name})"
        for index, (text, name) in enumerate(zip(readable, names, strict=True))
    ]
    return unique, {name: index for index, name in enumerate(names)}
