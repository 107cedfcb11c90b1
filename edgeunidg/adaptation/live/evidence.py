"""How far to trust the adapted model over the frozen one, judged without labels."""

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg.adaptation.averages import advance
from edgeunidg.adaptation.live.lead import UNDECIDED
from edgeunidg.adaptation.stateful import Stateful

_RATE = 0.1  # a frame: when the weather turns, corrected statistics are at once worse than none
_GAIN = 5.0
_WINNING, _WINS_RATE = 0.15, 0.05
MOST_TRUST = 0.7


class Evidence(Stateful):
    """Adaptation that undoes a shift brings features back towards the source's prototypes.

    The weight grows with the share of that distance which it closes. Where there is nothing to undo, or
    nothing that it can undo, the weight stays at zero and the prediction is the frozen model's.
    """

    def __init__(self, prototypes: Tensor, recentred: bool = False) -> None:
        """Features that are `recentred` have been moved and not turned, so their angle would not show it."""
        super().__init__()
        self._prototypes = prototypes if recentred else None
        self._directions = F.normalize(prototypes)
        self._distances = self._filled("distances", (2,), 0, prototypes.device)
        self._wins = self._filled("wins", (), UNDECIDED, prototypes.device, persistent=False)
        self._stale = self._filled("stale", (), 0, prototypes.device, persistent=False)

    def recent_wins(self) -> float:
        """The share of the recent checks after which the adapted model had some weight."""
        return float(self._wins)

    def forward(self, frozen: Tensor, checked: Tensor, adapted: Tensor) -> Tensor:
        """The adapted model's weight, [batch, 1], for consecutive frames. Both encoders have read those `checked`."""
        weight = _weight(advance(torch, self._distances, self._measure(frozen, adapted), self._rates(checked))[1:])
        advance(torch, self._wins, (weight[:, 0] > _WINNING).float(), _WINS_RATE * checked.float())
        return weight

    def alone(self, frozen: Tensor, adapted: Tensor) -> Tensor:
        """From each frame by itself. Holding the last weight would apply the night's statistics by day."""
        return _weight(self._measure(frozen, adapted))

    def _rates(self, checked: Tensor) -> Tensor:
        """A check also stands for the frames since the last one, so that a lead does not slow the evidence."""
        check = checked.float()
        stale = advance(torch, self._stale, 1 - check, check + (1 - check) * _RATE)[:-1]
        return check * (stale + (1 - stale) * _RATE)

    def _measure(self, frozen: Tensor, adapted: Tensor) -> Tensor:
        if self._prototypes is not None:
            both = torch.stack([frozen, adapted], dim=1) / frozen.norm(dim=1).clamp(min=1e-12)[:, None, None]
            nearest = (self._prototypes.square().sum(1) - 2 * both @ self._prototypes.T).amin(2)
            return (both.square().sum(2) + nearest).nan_to_num(1, 1, 1)
        closeness = (F.normalize(torch.stack([frozen, adapted], dim=1), dim=2) @ self._directions.T).amax(2)
        return 1 - closeness.nan_to_num(0)


def _weight(distances: Tensor) -> Tensor:
    before, after = distances.split(1, dim=1)
    return (_GAIN * (before - after) / before.clamp(min=1e-6)).clamp(0, MOST_TRUST)
