"""Training batches: the same number of images from each domain, whatever the number of workers."""

import random
import signal
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgeunidg.images import Resize, read_image
from edgeunidg.training.augment import random_crop
from edgeunidg.training.dataset import Example


class _Steps(Dataset[tuple[Tensor, Tensor]]):
    def __init__(
        self,
        examples: Sequence[Example],
        classes: Sequence[str],
        resize: Resize,
        size: int,
        steps: int,
        seed: int,
    ) -> None:
        domains = dict.fromkeys(example.domain for example in examples)
        self._domains = [[example for example in examples if example.domain == domain] for domain in domains]
        self._index = {name: i for i, name in enumerate(classes)}
        self._resize, self._size, self._steps, self._seed = resize, size, steps, seed

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        chosen = []
        for number, domain in enumerate(self._domains):
            for drawn in range(step * self._size, (step + 1) * self._size):
                epoch, place = divmod(drawn, len(domain))
                chosen.append(domain[_order(f"{self._seed}/{number}/{epoch}", len(domain))[place]])
        rng = random.Random(f"{self._seed}/{step}")
        images = [self._resize(random_crop(read_image(example.path), rng)) for example in chosen]
        return torch.from_numpy(np.stack(images)), torch.tensor([self._index[e.label] for e in chosen])


@lru_cache(maxsize=32)
def _order(seed: str, length: int) -> list[int]:
    return random.Random(seed).sample(range(length), length)


def _ignore_interrupts(worker: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the training loop to handle


def training_batches(
    examples: Sequence[Example],
    classes: Sequence[str],
    resize: Resize,
    *,
    size: int,
    steps: int,
    seed: int,
    workers: int,
    device: torch.device,
) -> Iterator[tuple[Tensor, Tensor]]:
    """(cropped uint8 images, class indices) on the device, with `size` images from each domain."""
    loader = DataLoader(
        _Steps(examples, classes, resize, size, steps, seed),
        batch_size=None,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_ignore_interrupts,
    )
    for images, labels in loader:
        yield images.to(device, non_blocking=True), labels.to(device, non_blocking=True)
