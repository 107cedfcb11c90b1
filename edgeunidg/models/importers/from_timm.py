"""timm's models: by name, or as the folder that `save_for_hf` writes."""

from dataclasses import fields
from typing import Any

import timm
from timm.data import infer_imagenet_subset
from timm.models import PretrainedCfg

from edgeunidg.errors import UserError, suggest
from edgeunidg.models.classifier import Blueprint
from edgeunidg.models.importers.foreign import Foreign, class_names, imagenet_names
from edgeunidg.models.importers.places import Place, downloading
from edgeunidg.models.importers.weights import fitting
from edgeunidg.pictures.resize import Resize

_SOURCES = {"url", "file", "state_dict", "hf_hub_id", "hf_hub_filename", "source", "custom_load"}
"""A config does not get to say where its weights come from."""


def by_name(name: str, size: int | None, *, pretrained: bool) -> Foreign:
    resized = {"img_size": size} if size and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False) else {}
    with downloading(name):
        network = timm.create_model(name, pretrained=pretrained, **resized)
    return _describe(network, resized, {})


def read(place: Place, config: dict[str, Any], size: int | None, *, pretrained: bool) -> Foreign:
    architecture, arguments = config["architecture"], dict(config.get("model_args") or {})
    if not timm.is_model(architecture):
        hint = suggest(architecture, timm.list_models()) or " Upgrade timm."
        raise UserError(f"{place.name} is a {architecture!r}, which timm {timm.__version__} does not have.{hint}")
    default = timm.get_pretrained_cfg(architecture) or PretrainedCfg()
    given = config.get("pretrained_cfg", config)
    settings = {x.name: given[x.name] for x in fields(PretrainedCfg) if x.name in given.keys() - _SOURCES}
    settings.setdefault("classifier", default.classifier)
    if settings.setdefault("fixed_input_size", default.fixed_input_size):
        _, height, width = settings.setdefault("input_size", default.input_size)
        if size or (3, height, width) != tuple(default.input_size):
            arguments["img_size"] = (
                size or arguments.get("img_size") or (height if height == width else [height, width])
            )
    # timm would start a new, random head if these counts differed.
    count = settings["num_classes"] = config.get("num_classes", arguments.get("num_classes", given.get("num_classes")))
    arguments.pop("num_classes", None)
    if count is None:
        count = settings["num_classes"] = default.num_classes
    if pretrained:
        weights = settings["state_dict"] = place.weights()
        count *= any(x.ndim > 1 and len(x) == count for x in weights.values())
    with fitting(place.name, architecture):
        own = arguments | {"num_classes": count}
        network = timm.create_model(architecture, pretrained=pretrained, pretrained_cfg=settings, **own)
    network.pretrained_cfg["architecture"] = architecture
    return _describe(network, arguments, given | config)


def _describe(network: Any, arguments: dict[str, Any], config: dict[str, Any]) -> Foreign:
    config, count = network.pretrained_cfg | config, network.num_classes
    _, height, width = network.pretrained_cfg["input_size"]
    if side := arguments.get("img_size"):
        height, width = (side, side) if isinstance(side, int) else side
    mode = "center" if config.get("crop_mode", "center") == "center" else "squash"
    resize = Resize(height, width, mode, min(1.0, config.get("crop_pct") or 1.0), config["interpolation"])
    blueprint = Blueprint(config["architecture"], resize, tuple(config["mean"]), tuple(config["std"]), arguments)
    listed = config.get("label_names") or config.get("labels") or config.get("id2label")
    names = class_names(count, listed, config.get("label_descriptions"))
    if not names and (subset := infer_imagenet_subset(network)):
        names = imagenet_names(subset)
    return Foreign(network, blueprint, count, str(config.get("classifier") or "head"), **names)
