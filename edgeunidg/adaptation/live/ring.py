"""Ring buffers that take some of a batch's rows, in operations of a fixed shape."""

import torch
from torch import Tensor

from edgeunidg.config import BATCH_SIZE, MAX_BATCH_SIZE

HEADROOM = BATCH_SIZE + MAX_BATCH_SIZE
"""The most rows that can arrive between two calls of `learn`."""


def push(cursor: Tensor, chosen: Tensor, *columns: tuple[Tensor, Tensor]) -> None:
    """Append the chosen rows to (ring, rows) pairs, and count them in `cursor`.

    The other rows land just beyond the cursor, where they mean nothing. So no slot is written twice, which on a GPU
    would be a race.
    """
    places = torch.where(chosen, chosen.cumsum(0), chosen.sum() + (~chosen).cumsum(0))
    slots = (cursor + places - 1) % len(columns[0][0])
    for ring, rows in columns:
        ring.index_copy_(0, slots, rows)
    cursor.add_(chosen.sum())
