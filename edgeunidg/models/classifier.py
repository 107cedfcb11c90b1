"""An encoder with a linear head, class names and preprocessing."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import torch
from timm.layers import set_layer_config
from torch import Tensor, nn

from edgeunidg import files
from edgeunidg.models.architectures import build_network, find_heads
from edgeunidg.models.surgery import swap_modules
from edgeunidg.pictures.resize import Resize


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build an encoder and to feed it."""

    architecture: str
    resize: Resize
    mean: tuple[float, ...]
    std: tuple[float, ...]
    arguments: dict[str, Any] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        return asdict(self) | {"resize": self.resize.stored()}


@dataclass(frozen=True)
class SourceStatistics:
    """What the training images look like from inside the model, class by class."""

    mean: Tensor
    """[classes, channels]: each BatchNorm input's mean, with the layers' channels side by side."""
    square: Tensor
    """[classes, channels]: its mean square."""
    spread: Tensor
    """[channels]: the mean squared distance of one image's (mean, standard deviation) from its class's."""
    prototypes: Tensor
    """[classes, width]: the mean unit feature."""
    centre: Tensor
    """[width]: the mean raw feature."""
    counts: Tensor
    """[classes]: images measured. A class with none holds the pooled values of the others."""


class Classifier(nn.Module):
    """Maps uint8 RGB images, [batch, height, width, 3] at the model's size, to logits."""

    scale: Tensor
    shift: Tensor

    def __init__(self, blueprint: Blueprint, classes: Sequence[str], *, exportable: bool = False) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.classes = tuple(classes)
        self.statistics: SourceStatistics | None = None
        self.provenance: dict[str, Any] = {}
        # A whole row of pixels: broadcasting only three values is several times slower, in ONNX Runtime too.
        std = torch.tensor(blueprint.std).repeat(blueprint.resize.width, 1)
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -torch.tensor(blueprint.mean) / std, persistent=False)
        with set_layer_config(exportable=exportable):
            self.encoder = build_network(blueprint.architecture, blueprint.arguments, 1)
        remove_heads(self.encoder)
        self.eval()
        with torch.no_grad():
            self.head = nn.Linear(self.features(self.blank(1)).shape[1], len(self.classes))

    @property
    def resize(self) -> Resize:
        return self.blueprint.resize

    @property
    def keeps_encoder(self) -> bool:
        """A transformer that was frozen for a probe stays frozen, and then needs only one pass for each frame."""
        return bool(self.provenance.get("trained_with", {}).get("probe")) and not self.batch_norms()

    @property
    def from_words(self) -> bool:
        """Whether it was trained on labels from descriptions, so that its confidence says nothing of the truth."""
        return bool(self.provenance.get("from_words"))

    @property
    def trained_on(self) -> frozenset[str]:
        """The ids of the site's examples that it was trained on."""
        return frozenset(self.provenance.get("examples", ()))

    def placed(self, device: torch.device) -> "Classifier":
        """Moved there, with its weights laid out as its images are."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def blank(self, count: int) -> Tensor:
        """A batch of black images of the right shape, on the model's device."""
        shape = (count, self.resize.height, self.resize.width, 3)
        return torch.zeros(shape, dtype=torch.uint8, device=self.scale.device)

    def normalise(self, images: Tensor) -> Tensor:
        """The encoder's input. The permutation is free: it is already channels-last in memory."""
        return (images.float() * self.scale + self.shift).permute(0, 3, 1, 2)

    def features(self, images: Tensor) -> Tensor:
        return self.encoder(self.normalise(images))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.features(images))

    def batch_norms(self) -> list[nn.BatchNorm2d]:
        """The layers that the source statistics describe, in their order."""
        layers = self.encoder.modules()
        return [layer for layer in layers if isinstance(layer, nn.BatchNorm2d) and layer.running_mean is not None]

    def fingerprint(self) -> str:
        """A hash of everything that decides the model's output."""
        parts = [self.blueprint.stored(), self.classes, checksum(self.state_dict())]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def checksum(tensors: Mapping[str, Tensor]) -> str:
    return files.checksum({name: tensor.cpu().numpy() for name, tensor in tensors.items()})


def remove_heads(network: Any) -> list[Any]:
    """Make a classifier give its pre-logits, and return the linear layers that were taken out.

    A distilled model averages two heads. Each head's input then gets its own part of a feature
    vector as wide as both, so that one linear layer still gives the same logits.
    """
    heads = find_heads(network)
    widths = [head.weight.shape[1] for head in heads]
    parts = (
        _Part(sum(widths[:i]), sum(widths[i + 1 :])) if len(heads) > 1 else nn.Identity() for i in range(len(heads))
    )
    swap_modules(network, dict(zip(heads, parts, strict=True)))
    return heads


class _Part(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.zeros = before, after

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.pad(x, self.zeros)
