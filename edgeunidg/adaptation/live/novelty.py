"""Choosing the frames that are worth learning from."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.live.ring import HEADROOM, push
from edgeunidg.adaptation.stateful import Stateful
from edgeunidg.pictures.signature import COARSE, VISIBLE, has_changed

_RECENT = 32
_SIMILAR = 0.9


class Novelty(Stateful):
    """Admits a frame that is unlike each of those admitted lately.

    A fixed camera has few of those, so after `patience` frames any visible change will do. Blank
    frames and repeats are never admitted. Fog makes everything alike to the reference, so a frame
    also counts as new if its thumbnail's pattern is.
    """

    def __init__(self, centre: Tensor, patience: int = 4, headroom: int = HEADROOM) -> None:
        """At most `headroom` frames may come between two calls of `forget`."""
        super().__init__()
        filled = partial(self._filled, value=0, device=centre.device, persistent=False)
        rows, size = _RECENT + headroom, 3 * COARSE**2
        self._centre, self._patience, self._slots = centre, patience, torch.arange(rows, device=centre.device)
        self._recent, self._patterns = filled("recent", (rows, len(centre))), filled("patterns", (rows, size))
        self._cursor, self._mark, self._waited = (
            filled(n, (), dtype=torch.int64) for n in ("cursor", "mark", "waited")
        )
        self._previous, self._admitted = filled("previous", (size,)), filled("admitted", (size,))

    def forget(self) -> None:
        """Remember only the last 32 frames admitted."""
        self._mark.copy_(self._cursor)

    def admit(self, images: Tensor, frozen: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        """Which of these consecutive frames to learn from, and which are new, given their frozen features."""
        small = F.adaptive_avg_pool2d(images.permute(0, 3, 1, 2).float(), COARSE).flatten(2)
        visible = small.std(2).amax(1) > VISIBLE
        pattern = F.normalize((small - small.mean(2, keepdim=True)).flatten(1))
        small = small.flatten(1)
        moved = (small != torch.cat([self._previous[None], small[:-1]])).any(1)
        usable = allowed & visible & moved
        z = F.normalize(frozen - self._centre)
        age = (self._cursor - 1 - self._slots) % len(self._slots)
        remembered = age < self._cursor - (self._mark - _RECENT).clamp(min=0)
        alike = z @ z.T >= _SIMILAR
        new = ~((z @ self._recent.T >= _SIMILAR) & remembered).any(1)
        verdicts, novel = [], []
        for i in range(len(images)):  # each verdict depends on those before it
            self._waited.add_(1).clamp_(max=self._patience)
            drifted = (self._waited == self._patience) & has_changed(self._admitted, small[i])
            verdict = usable[i] & (new[i] | drifted)
            novel.append(new[i])
            new = new & ~(verdict & alike[i])
            self._waited.mul_(~verdict)
            self._admitted.copy_(torch.where(verdict, small[i], self._admitted))
            verdicts.append(verdict)
        admitted = torch.stack(verdicts)
        self._previous.copy_(small[-1])
        earlier = ((pattern @ pattern.T) * admitted).tril(-1)
        repeated = torch.cat([pattern @ self._patterns.T * remembered, earlier], dim=1).amax(1) >= _SIMILAR
        push(self._cursor, admitted, (self._recent, z), (self._patterns, pattern))
        return admitted, torch.stack(novel) | ~repeated
