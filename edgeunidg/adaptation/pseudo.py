"""Learning from one's own labels, under the source's statistics.

`pl`: Lee, "Pseudo-Label", ICML workshop 2013. `shot`: Liang et al., "Do We Really Need to Access the Source
Data?", ICML 2020. Both in the online forms that T3A's authors gave them.
"""

from collections.abc import Iterable

from torch import Tensor, nn

from edgeunidg.adaptation.batchwise import Batchwise, HeadOnly
from edgeunidg.adaptation.losses import entropy

_THRESHOLD = 0.9
_SHOT_LABELS = 0.1


def _confident(logits: Tensor) -> Tensor:
    return logits.softmax(1).amax(1) > _THRESHOLD


def own_label_loss(logits: Tensor) -> Tensor:
    """The mean cross-entropy of the confident images to their own labels, or 0 if there are none."""
    chosen = _confident(logits)
    return -(logits.log_softmax(1).amax(1) * chosen).sum() / chosen.sum().clamp(min=1)


class PseudoLabel(Batchwise):
    """`pl`: trains everything."""

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._model.parameters()

    def _loss(self, logits: Tensor) -> Tensor:
        return own_label_loss(logits)

    def _worth_a_step(self, logits: Tensor) -> Tensor:
        return _confident(logits).any()


class PseudoLabelClf(HeadOnly, PseudoLabel):
    """`pl-clf`: trains the head."""


class ShotIM(Batchwise):
    """`shot-im`: trains the encoder to be sure of each image, and to spread a batch over the classes."""

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._model.encoder.parameters()

    def _loss(self, logits: Tensor) -> Tensor:
        return entropy(logits).mean() - entropy(logits.log_softmax(1).logsumexp(0))


class Shot(ShotIM):
    def _loss(self, logits: Tensor) -> Tensor:
        return super()._loss(logits) + _SHOT_LABELS * own_label_loss(logits)
