"""What every importer gives, and the class names that come with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from timm.data import ImageNetInfo
from torch import nn

from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Blueprint


@dataclass(frozen=True)
class Foreign:
    """Another library's network, with its weights."""

    network: nn.Module
    blueprint: Blueprint
    classes: int
    """0 if it came without a head."""
    head: str
    """What its weights call that."""
    names: Sequence[str] = ()
    aliases: Mapping[str, int] = field(default_factory=dict)
    """The other names that its classes go by."""


def class_names(count: int, names: Any, descriptions: Any = None) -> dict[str, Any]:
    """`names` and `aliases`, from lists or from tables by index. A description's first phrase is the better name."""
    if not names or not count:
        return {}
    if isinstance(names, Mapping):
        by_text = {str(index): name for index, name in names.items()}
        names = [by_text.get(str(index), index) for index in range(max(count, len(names)))]
    names = list(map(str, names))
    if len(names) != count:
        raise UserError(f"The model has {count} classes but {len(names)} names for them. Correct its list of names.")
    if isinstance(descriptions, Mapping):
        descriptions = [descriptions.get(name, name) for name in names]
    readable = [text.split(",")[0].strip() for text in descriptions] if descriptions else names
    uses = Counter(readable)
    unique = [
        text if uses[text] == 1 else f"{text} ({index if text == name else name})"
        for index, (text, name) in enumerate(zip(readable, names, strict=True))
    ]
    return {"names": unique, "aliases": {name: index for index, name in enumerate(names)}}


def imagenet_names(subset: str = "imagenet-1k") -> dict[str, Any]:
    info = ImageNetInfo(subset)
    return class_names(info.num_classes(), info.label_names(), info.label_descriptions())
