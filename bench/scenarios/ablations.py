"""`unidg-live` with one part swapped for one that does nothing."""

from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.correction import Correction
from edgeunidg.adaptation.live.evidence import Evidence
from edgeunidg.adaptation.live.lead import UNDECIDED
from edgeunidg.adaptation.live.novelty import Novelty
from edgeunidg.adaptation.live.parts import Parts
from edgeunidg.adaptation.live.prototypes import Prototypes, Scores
from edgeunidg.adaptation.live.recentring import Recentring
from edgeunidg.adaptation.registry import find_method
from edgeunidg.errors import UserError

_WITHOUT = "unidg-live-without-"
WITHOUT_STATISTICS = _WITHOUT + "source-statistics"
"""This one changes the model, and not the method."""


class _EvenMix(Correction):
    def updating(self, mix: Tensor, *weights: Tensor) -> AbstractContextManager[None]:  # type: ignore[override]
        return super().updating(torch.full_like(mix, 1 / len(mix)), *weights)


class _HalfTrust(Evidence):
    def forward(self, frozen: Tensor, checked: Tensor, adapted: Tensor) -> Tensor:
        return torch.full_like(frozen[:, :1], 0.5)


class _NeverClear(Evidence):
    def recent_wins(self) -> float:
        return UNDECIDED


class _Unmoved(Recentring):
    def __call__(self, features: Tensor, bank: Scores) -> Tensor:
        return features


class _EmptyBank(Prototypes):
    def update(self, features: Tensor, beliefs: Tensor) -> None:
        pass


class _AdmitAll(Novelty):
    def admit(self, images: Tensor, frozen: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        return allowed, super().admit(images, frozen, allowed)[1]


class _CountAll(Novelty):
    def admit(self, images: Tensor, frozen: Tensor, allowed: Tensor) -> tuple[Tensor, Tensor]:
        admitted, _ = super().admit(images, frozen, allowed)
        return admitted, admitted


ABLATIONS = {
    "bank": Parts(prototypes=_EmptyBank),
    "class-mix": Parts(correction=_EvenMix),
    "correction": Parts(correction=partial(Correction, strength=0), recentring=_Unmoved),
    "counting": Parts(novelty=_CountAll),
    "doubt": Parts(correction=partial(Correction, doubt=0)),
    "evidence": Parts(evidence=_HalfTrust),
    "gradients": Parts(trained=lambda model, gradients: []),
    "lead": Parts(evidence=_NeverClear),
    "margin": Parts(margin=lambda features, frozen: 0.0),
    "novelty": Parts(novelty=_AdmitAll),
    "patience": Parts(novelty=partial(Novelty, patience=2**62)),
    "prior": Parts(prior=lambda mix: 0.0),
    "pull": Parts(pull=0.0),
    "source-statistics": Parts(),
}


def find_variant(name: str) -> type[Adapter]:
    """A method, or for an ablation `unidg-live-without-PART`."""
    if not name.startswith(_WITHOUT):
        return find_method(name)
    if (part := name.removeprefix(_WITHOUT)) not in ABLATIONS:
        raise UserError(f"unidg-live has no part called {part!r}. Choose from {', '.join(ABLATIONS)}.")
    return type("Ablated", (UniDGLive,), {"parts": ABLATIONS[part]})
