"""Batches of images: as a stream would prepare them, or drawn and augmented for training."""

import math
import random
import signal
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgeunidg.data.labelled import LabelledImage, class_weights
from edgeunidg.pictures.augment import Augmentation
from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.opencv import opencv
from edgeunidg.pictures.resize import Resize
from edgeunidg.types import Pixels


def class_indices(images: Sequence[LabelledImage], classes: Sequence[str]) -> Tensor:
    index = {name: i for i, name in enumerate(classes)}
    return torch.tensor([index[image.label] for image in images])


def batches(
    images: Sequence[LabelledImage], classes: Sequence[str], resize: Resize, size: int = 32
) -> Iterator[tuple[Tensor, Tensor]]:
    """(pictures, class indices), prepared exactly as a stream would prepare them. An unreadable one is skipped."""

    def prepare(image: LabelledImage) -> tuple[Pixels, LabelledImage] | None:
        picture = image.read(resize.scale)
        return None if picture is None else (resize(picture), image)

    with ThreadPoolExecutor(8) as pool:
        for start in range(0, len(images), size):
            if pairs := list(filter(None, pool.map(prepare, images[start : start + size]))):
                pictures, read = zip(*pairs, strict=True)
                yield torch.from_numpy(np.stack(pictures)), class_indices(read, classes)


def evened(rows: Sequence[int], labels: Sequence[Hashable]) -> list[int]:
    """Repeated so that their classes are drawn evenly."""
    weights = class_weights([labels[row] for row in rows])
    return [row for row, weight in zip(rows, weights, strict=True) for _ in range(round(weight))]


@dataclass(frozen=True)
class Draws(Dataset[tuple[Tensor, Tensor]]):
    """For each step, augmented uint8 pictures and their rows. The number of workers has no effect on them."""

    pictures: Sequence[Path | Pixels]
    domains: Sequence[tuple[Sequence[int], int]]
    """The rows of each, and how many of them a step takes. A batch has one domain after another."""
    resize: Resize
    augmentation: Augmentation
    seed: int

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        rows = []
        for number, (domain, count) in enumerate(self.domains):
            for drawn in range(step * count, (step + 1) * count):
                epoch, place = divmod(drawn, len(domain))
                rows.append(domain[_order(f"{self.seed}/{number}/{epoch}", len(domain))[place]])
        rng = random.Random(f"{self.seed}/{step}")
        views = [self.augmentation(self._read(self.pictures[row]), rng, self.resize) for row in rows]
        return torch.from_numpy(np.stack(views)), torch.tensor(rows)

    def _read(self, picture: Path | Pixels) -> Pixels:
        return read_image(picture, scale=self.resize.scale) if isinstance(picture, Path) else picture

    def sample(self, count: int) -> list[tuple[Tensor, Tensor]]:
        """The first batches, which hold about so many pictures."""
        return [self[step] for step in range(math.ceil(count / sum(each for _, each in self.domains)))]

    def load(self, steps: range, workers: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        pin = device.type == "cuda"
        return iter(DataLoader(self, None, sampler=steps, num_workers=workers, pin_memory=pin, worker_init_fn=_set_up))


@lru_cache(maxsize=32)
def _order(seed: str, length: int) -> list[int]:
    return random.Random(seed).sample(range(length), length)


def _set_up(worker: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the training loop to handle
    opencv().setNumThreads(0)  # its threads do not survive a fork
