"""Classifiers and backbones from other libraries: by name, from the Hugging Face hub, or from the user's files."""

import logging
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import timm
import torch
from safetensors import SafetensorError

from edgeunidg.data.classes import ClassNames
from edgeunidg.errors import UserError, first_line, suggest
from edgeunidg.models.backbones import BACKBONES
from edgeunidg.models.checkpoint import is_model_file, load_model
from edgeunidg.models.classifier import Blueprint, Classifier, remove_heads
from edgeunidg.models.importers import from_timm, from_torchvision, from_transformers
from edgeunidg.models.importers.foreign import Foreign
from edgeunidg.models.importers.places import CONFIG, PREPROCESSOR, WEIGHTS, Place
from edgeunidg.pictures.resize import Resize

log = logging.getLogger(__name__)

_FILE_SUFFIXES = (".safetensors", ".pth", ".pt", ".ckpt", ".bin", ".onnx")
_UNBUILDABLE = (RuntimeError, ValueError, LookupError, TypeError, AssertionError, ArithmeticError, SafetensorError)


def from_classifier(name: str, size: int | None = None) -> tuple[Classifier, Mapping[str, int] | None]:
    """With its own head, and the other names that its classes go by. None says that they came with no names."""
    foreign = _fetch(name, size, pretrained=True)
    if foreign.classes < 2:
        raise UserError(
            f"{name} has no classifier: {foreign.head}.weight is missing, or is not for the two or more classes that "
            f"it should be. Train a head on it: `edgeunidg train --backbone {name} --probe`."
        )
    blueprint, network = foreign.blueprint, foreign.network.eval()
    if size:
        blueprint = replace(blueprint, resize=replace(blueprint.resize, height=size, width=size))
    model = _build(name, blueprint, foreign.names or list(map(str, range(foreign.classes))))
    images = torch.randint_like(model.blank(2), 256)
    with torch.no_grad():
        expected = network(model.normalise(images))
        if heads := remove_heads(network):
            model.encoder.load_state_dict(network.state_dict())
            model.head.weight.copy_(torch.cat([head.weight.flatten(1) for head in heads], dim=1))
            biases = (head.bias for head in heads if head.bias is not None)
            model.head.bias.copy_(sum(biases, torch.zeros(foreign.classes)) / len(heads))
        if not (heads and torch.allclose(model(images), expected, rtol=1e-3, atol=1e-3)):
            raise UserError(
                f"{name} does not end in a linear layer with finite outputs, so it cannot be imported as it is. "
                f"Train a head on it: `edgeunidg train --backbone {name} --probe`."
            )
    model.provenance = {"imported_from": name}
    return model, foreign.aliases if foreign.names else None


def from_backbone(name: str, classes: Sequence[str], size: int | None = None, *, pretrained: bool = True) -> Classifier:
    """An encoder under a new head, for images squashed to `size` (by default, its own size)."""
    if is_model_file(name):
        return _from_model_file(name, classes, size, pretrained=pretrained)
    foreign = _fetch(name, size, pretrained=pretrained)
    resize = Resize(size or foreign.blueprint.resize.height, size or foreign.blueprint.resize.width)
    model = _build(name, replace(foreign.blueprint, resize=resize), classes)
    if pretrained:
        # Some backbones have layers before the head that exist only if they have a head.
        known, given = model.encoder.state_dict(), foreign.network.state_dict()
        if new := [key for key in known if key not in given]:
            log.info("%s has no %s. That starts at random, with the head.", name, ", ".join(new))
        model.encoder.load_state_dict(known | {key: x for key, x in given.items() if key in known})
    return model


def _from_model_file(name: str, classes: Sequence[str], size: int | None, *, pretrained: bool) -> Classifier:
    """The classes that it knows keep their rows of its head, less the head start that its own training gave them."""
    earlier = load_model(name)
    head_start = earlier.provenance.get("head_start", {})
    resize = replace(earlier.resize, height=size, width=size) if size else earlier.resize
    model = _build(name, replace(earlier.blueprint, resize=resize), classes)
    if pretrained:
        model.encoder.load_state_dict(earlier.encoder.state_dict())
        for row, known in enumerate(map(ClassNames(earlier.classes).find, classes)):
            if known is not None:
                model.head.weight.data[row] = earlier.head.weight[known]
                model.head.bias.data[row] = earlier.head.bias[known] - head_start.get(earlier.classes[known], 0)
    return model


def local_files(name: str) -> list[Path]:
    """None if timm knows the name or the hub holds it."""
    match _locate(name):
        case Path() as file:
            return [file]
        case Place(folder=Path()) as place:
            return list(filter(None, map(place.find, (CONFIG, *WEIGHTS, PREPROCESSOR))))
    return []


def resolve_architecture(name: str) -> str:
    model = load_model(name) if is_model_file(name) else _fetch(name, None, pretrained=False)
    return model.blueprint.architecture


def _build(name: str, blueprint: Blueprint, classes: Sequence[str]) -> Classifier:
    try:
        return Classifier(blueprint, classes)
    except (RuntimeError, AssertionError) as error:
        size = f"{blueprint.resize.width} x {blueprint.resize.height}"
        raise UserError(f"{name} cannot take {size} RGB images: {first_line(error)}. Try another size.") from error


def _fetch(name: str, size: int | None, *, pretrained: bool) -> Foreign:
    try:
        match _locate(name):
            case str(known):
                return from_timm.by_name(known, size, pretrained=pretrained)
            case Path() as file if is_model_file(name):
                raise UserError(f"{file} is an edgeunidg model already. Give it to `stream --model`.")
            case Path() as file:
                return from_torchvision.read(file, size)
            case Place() as place:
                if not (config := place.config()).keys() & {"architecture", "model_type"}:
                    raise UserError(
                        f"The {CONFIG} of {name} has no `architecture` (timm) or `model_type` (transformers)."
                    )
                importer = from_timm if "architecture" in config else from_transformers
                return importer.read(place, config, size, pretrained=pretrained)
    except _UNBUILDABLE as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise UserError(f"Cannot load {name}: {cause}. Check its files and the size, or choose another.") from error


def _locate(name: str) -> str | Path | Place:
    """A name that timm knows, a file, or a place with a config.json."""
    path, full = Path(name.removeprefix("local-dir:")).expanduser(), BACKBONES.get(name, name)
    if name.startswith(("hf-hub:", "hf_hub:")):
        return Place(name)
    # Not pathlib's tests, which raise for a long name.
    if os.path.isfile(path):  # noqa: PTH113
        beside = path.name in (CONFIG, *WEIGHTS) and (path.parent / CONFIG).is_file() and not is_model_file(name)
        return Place(name, path.parent.resolve()) if beside else path.resolve()
    if timm.is_model(full) and not (path / CONFIG).is_file():
        with suppress(RuntimeError):  # no such weights
            timm.get_pretrained_cfg(full)
            return full
    elif os.path.isdir(path):  # noqa: PTH112
        return Place(name, path.resolve())
    elif name.endswith(_FILE_SUFFIXES):
        raise UserError(f"The file {name} does not exist.")
    elif re.fullmatch(r"\w[\w.-]*/\w[\w.@-]*", name) and not os.path.isdir(path.parent):  # noqa: PTH112
        return Place(name)
    known = timm.list_pretrained() if "." in name else [*BACKBONES, *timm.list_models()]
    raise UserError(
        f"Unknown backbone {name!r}: give a timm model's name, hf-hub:org/repo, a folder or a file."
        + suggest(name, known)
    )
