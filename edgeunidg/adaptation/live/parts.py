"""What `unidg-live` is put together from. An ablation swaps one part."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from edgeunidg.adaptation.live.correction import Correction
from edgeunidg.adaptation.live.evidence import Evidence
from edgeunidg.adaptation.live.novelty import Novelty
from edgeunidg.adaptation.live.prototypes import Prototypes
from edgeunidg.adaptation.live.recentring import Recentring
from edgeunidg.adaptation.losses import unit_margin
from edgeunidg.adaptation.norms import norm_parameters
from edgeunidg.models.classifier import Classifier


def trained_weights(model: Classifier, gradients: str) -> list[nn.Parameter]:
    """Lowering entropy brings features closer to the head's rows.

    A model without source statistics has only those for prototypes, so it would forge its own evidence.
    """
    if model.statistics is None or model.keeps_encoder:
        return []
    return {"all": list(model.parameters()), "norm": norm_parameters(model), "none": []}[gradients]


def log_prior(mix: Tensor) -> Tensor:
    """With the stream's class mix in the logits, the weights need not learn which classes are around."""
    return (mix + 0.1 / len(mix)).log()


@dataclass(frozen=True)
class Parts:
    evidence: Callable[[Tensor, bool], Evidence] = Evidence
    novelty: Callable[[Tensor], Novelty] = Novelty
    recentring: Callable[[Tensor], Recentring] = Recentring
    prototypes: Callable[[Tensor], Prototypes] = Prototypes
    correction: Callable[[Classifier], Correction] = Correction
    trained: Callable[[Classifier, str], list[nn.Parameter]] = trained_weights
    prior: Callable[[Tensor], Tensor | float] = log_prior
    margin: Callable[[Tensor, Tensor], Tensor | float] = unit_margin
    pull: float = 0.02
    """The share of the way back to the source that the weights go after each step."""
