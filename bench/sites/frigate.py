"""Frigate's recipe for a custom classifier: a frozen ImageNet trunk at 224 px, under a head with 128 hidden units.

It trains for 50 epochs without augmentation. Here it gets the source images too, and the field's labels are repeated
until they weigh as much as those, which is more than Frigate would do for them.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.data.labelled import readable
from edgeunidg.data.layout import read_folder
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.teaching.classes import spelt
from edgeunidg.training.loader import batches
from edgeunidg.types import Pixels

_EPOCHS, _BATCH = 50, 32


class Frigate:
    def __init__(self, trunk: str, source: Path | None, classes: Sequence[str]) -> None:
        self._trunk = from_backbone(trunk, ["unused"], 224).eval()
        examples = readable(read_folder(source)) if source else []
        self._labels = [spelt(x.label, classes) for x in examples]
        loaded = batches(examples, [x.label for x in examples], self._trunk.resize)
        self._features = [self._encode(images) for images, _ in loaded]

    def features(self, images: Sequence[Pixels]) -> Tensor:
        parts = (np.stack([*map(self._trunk.resize, images[i : i + _BATCH])]) for i in range(0, len(images), _BATCH))
        return torch.cat([self._encode(torch.from_numpy(part)) for part in parts])

    def label(self, taught: Sequence[tuple[Pixels, str]], unseen: Tensor, seed: int) -> list[str]:
        """Train a head, and label these features with it."""
        repeats = max(1, len(self._labels) // len(taught))
        names = self._labels + [label for _, label in taught] * repeats
        x = torch.cat([*self._features, self.features([image for image, _ in taught]).repeat(repeats, 1)])
        classes = sorted(set(names))
        y = torch.tensor(list(map(classes.index, names)))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed % 2**63)
            head = nn.Sequential(nn.Linear(x.shape[1], 128), nn.ReLU(), nn.Dropout(0.3), nn.Linear(128, len(classes)))
            optimiser = torch.optim.Adam(head.parameters(), 1e-3)
            for rows in (rows for _ in range(_EPOCHS) for rows in torch.randperm(len(x)).split(_BATCH)):
                optimiser.zero_grad()
                F.cross_entropy(head(x[rows]), y[rows]).backward()
                optimiser.step()
        return [classes[index] for index in head.eval()(unseen).argmax(1)]

    @torch.no_grad()
    def _encode(self, images: Tensor) -> Tensor:
        return self._trunk.features(images)
