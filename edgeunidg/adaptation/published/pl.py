"""`pl`: Lee, "Pseudo-Label", ICML workshop 2013, in the online form that T3A's authors gave it."""

from collections.abc import Iterable

from torch import Tensor, nn

from edgeunidg.adaptation.published.batchwise import Batchwise, HeadOnly

_THRESHOLD = 0.9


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
