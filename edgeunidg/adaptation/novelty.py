"""Choosing the frames that are worth learning from."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.state import Stateful

_RECENT = 32
_SIMILAR = 0.9
_PATIENCE = 4
_THUMBNAIL = 16
_VISIBLE = 1.0  # grey levels, averaged over a thumbnail, in which sensor noise has mostly cancelled
_LIGHT = 0.25  # in the brightness of the whole frame, it has cancelled further


class Novelty(Stateful):
    """Admits a frame that is unlike each of the last 32 admitted.

    A fixed camera has few of those, so after four frames any visible change will do. Blank
    frames and repeats are never admitted. Fog makes everything alike to the reference, so a frame
    also counts as new if its thumbnail's pattern is.
    """

    def __init__(self, centre: Tensor, *, patient: bool = True) -> None:
        super().__init__()
        device, size = centre.device, 3 * _THUMBNAIL**2
        self._centre, self._patience = centre, _PATIENCE if patient else 2**62
        self._recent = self._own_filled("recent", (_RECENT + 1, len(centre)), 0, device)
        self._patterns = self._own_filled("patterns", (_RECENT + 1, size), 0, device)
        self._cursor = self._own_filled("cursor", (), 0, device, torch.int64)
        self._waited = self._own_filled("waited", (), 0, device, torch.int64)
        self._previous = self._own_filled("previous", (size,), 0, device)
        self._admitted = self._own_filled("admitted", (size,), 0, device)

    def admit(self, images: Tensor, frozen: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Which of these consecutive frames to learn from, and which are new, given their frozen features."""
        small = F.adaptive_avg_pool2d(images.permute(0, 3, 1, 2).float(), _THUMBNAIL).flatten(2)
        visible = small.std(2).amax(1) > _VISIBLE
        pattern = F.normalize((small - small.mean(2, keepdim=True)).flatten(1))
        small = small.flatten(1)
        moved = (small != torch.cat([self._previous[None], small[:-1]])).any(1)
        usable = allowed & visible & moved
        z = F.normalize(frozen - self._centre)
        alike = z @ z.T >= _SIMILAR
        new = (z @ self._recent[:-1].T).amax(1) < _SIMILAR
        verdicts, novel = [], []
        for i in range(len(images)):  # each verdict depends on those before it
            self._waited.add_(1).clamp_(max=self._patience)
            change = small[i] - self._admitted
            changed = (change.abs().mean() > _VISIBLE) | (change.mean().abs() > _LIGHT)
            drifted = (self._waited == self._patience) & changed
            verdict = usable[i] & (new[i] | drifted)
            novel.append(new[i])
            new = new & ~(verdict & alike[i])
            self._waited.mul_(~verdict)
            self._admitted.copy_(torch.where(verdict, small[i], self._admitted))
            verdicts.append(verdict)
        admitted = torch.stack(verdicts)
        self._previous.copy_(small[-1])
        earlier = ((pattern @ pattern.T) * admitted).tril(-1)
        repeated = torch.cat([pattern @ self._patterns.T, earlier], dim=1).amax(1) >= _SIMILAR
        push(self._cursor, admitted, (self._recent, z), (self._patterns, pattern))
        return admitted, torch.stack(novel) | ~repeated


def push(cursor: Tensor, chosen: Tensor, *columns: tuple[Tensor, Tensor]) -> None:
    """Append the chosen rows to (ring, rows) pairs. A ring's last row is a spare, for the rows not chosen."""
    size = len(columns[0][0]) - 1
    slots = torch.where(chosen, (cursor + chosen.cumsum(0) - 1) % size, size)
    for ring, rows in columns:
        ring.index_copy_(0, slots, rows)
        ring[-1].zero_()
    cursor.add_(chosen.sum())
