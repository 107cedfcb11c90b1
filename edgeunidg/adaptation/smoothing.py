"""Smoothing predictions over time, but only as far as the stream is found to be continuous."""

import torch
from torch import Tensor

from edgeunidg.adaptation.averages import advance
from edgeunidg.adaptation.state import Stateful


class Smoother(Stateful):
    """Weights each frame's probabilities by those of the frames just before it.

    The weight grows with how much more consecutive frames agree than chance would have them, so it
    falls to nothing on shuffled input. The result does not depend on how frames are batched.
    """

    def __init__(self, classes: int, device: torch.device) -> None:
        super().__init__()
        self._uniform = 1 / classes
        self._previous, self._recent, self._mean = (
            self._own_filled(name, (classes,), self._uniform, device) for name in ("previous", "recent", "mean")
        )
        self._agreement = self._own_filled("agreement", (2,), self._uniform, device)
        self._seen = self._own_filled("seen", (), 0, device)

    @torch.no_grad()
    def __call__(self, logits: Tensor, counted: Tensor | None = None) -> Tensor:
        """The smoothed probabilities of consecutive frames. One that is not `counted` leaves no trace."""
        # Softened, so that one confident mistake cannot outvote its neighbours; squaring undoes that.
        q = (logits / 2).softmax(1).nan_to_num(self._uniform)
        ones = torch.ones_like(q[:, 0]) if counted is None else counted.float()
        number = self._seen + ones.cumsum(0) - 1
        previous = advance(self._previous, q, ones)[:-1]
        products = torch.stack([(q * previous).sum(1), (q * q).sum(1)], dim=1)
        same, own = advance(self._agreement, products, ones * (1 / (number + 10)).clamp(min=0.01))[1:].unbind(1)
        chance = advance(self._mean, q, 0.005 * ones)[1:].square().sum(1)
        recent = advance(self._recent, q, 0.5 * ones)[:-1]
        trust = (2 * (same - chance) / (own - chance).clamp(min=1e-6)).clamp(0, 0.95)[:, None]
        self._seen.add_(ones.sum()).clamp_(max=100)
        belief = (q * ((1 - trust) * self._uniform + trust * recent)).square()
        return belief / belief.sum(1, keepdim=True)
