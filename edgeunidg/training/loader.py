"""Training batches: the same number of images from each domain, whatever the number of workers."""

import random
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from edgeunidg.pictures.decoding import read_image
from edgeunidg.pictures.resize import Resize
from edgeunidg.training.augment import random_crop
from edgeunidg.training.dataset import Example
from edgeunidg.training.recipe import Schedule


class _Steps(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, examples: Sequence[Example], resize: Resize, schedule: Schedule, seed: int) -> None:
        domains = dict.fromkeys(example.domain for example in examples)
        self._domains = [[row for row, x in enumerate(examples) if x.domain == domain] for domain in domains]
        if schedule.balance:
            self._domains = [_balanced(rows, examples) for rows in self._domains]
        self._examples, self._resize, self._size, self._seed = examples, resize, schedule.batch_size, seed

    def __getitem__(self, step: int) -> tuple[Tensor, Tensor]:
        rows = []
        for number, domain in enumerate(self._domains):
            for drawn in range(step * self._size, (step + 1) * self._size):
                epoch, place = divmod(drawn, len(domain))
                rows.append(domain[_order(f"{self._seed}/{number}/{epoch}", len(domain))[place]])
        rng = random.Random(f"{self._seed}/{step}")
        images = [self._resize(random_crop(read_image(self._examples[row].path), rng)) for row in rows]
        return torch.from_numpy(np.stack(images)), torch.tensor(rows)


def _balanced(rows: Sequence[int], examples: Sequence[Example]) -> list[int]:
    """Each row as many times as brings its class up to the largest."""
    counts = Counter(examples[row].label for row in rows)
    largest = max(counts.values())
    return [row for row in rows for _ in range(round(largest / counts[examples[row].label]))]


@lru_cache(maxsize=32)
def _order(seed: str, length: int) -> list[int]:
    return random.Random(seed).sample(range(length), length)


def _ignore_interrupts(worker: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the training loop to handle


def training_batches(
    examples: Sequence[Example],
    resize: Resize,
    schedule: Schedule,
    seed: int,
    start: int,
    workers: int,
    device: torch.device,
) -> Iterator[tuple[Tensor, Tensor]]:
    """(cropped uint8 images, their rows in `examples`) for each step from `start`, a domain after another."""
    loader = DataLoader(
        _Steps(examples, resize, schedule, seed),
        batch_size=None,
        sampler=range(start, schedule.steps),
        num_workers=workers,
        pin_memory=device.type == "cuda",
        worker_init_fn=_ignore_interrupts,
    )
    return iter(loader)
