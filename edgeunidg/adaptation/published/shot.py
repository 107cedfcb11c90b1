"""`shot`: Liang et al., "Do We Really Need to Access the Source Data?", ICML 2020, in T3A's online form."""

from collections.abc import Iterable

from torch import Tensor, nn

from edgeunidg.adaptation.losses import entropy
from edgeunidg.adaptation.published.batchwise import Batchwise
from edgeunidg.adaptation.published.pl import own_label_loss

_SHOT_LABELS = 0.1


class ShotIM(Batchwise):
    """`shot-im`: trains the encoder to be sure of each image, and to spread a batch over the classes."""

    def _trained(self) -> Iterable[nn.Parameter]:
        return self._model.encoder.parameters()

    def _loss(self, logits: Tensor) -> Tensor:
        return entropy(logits).mean() - entropy(logits.log_softmax(1).logsumexp(0))


class Shot(ShotIM):
    def _loss(self, logits: Tensor) -> Tensor:
        return super()._loss(logits) + _SHOT_LABELS * own_label_loss(logits)
