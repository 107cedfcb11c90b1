"""What each source trainer adds to the cross-entropy."""

import math
from copy import deepcopy
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.errors import UserError
from edgeunidg.models.classifier import Classifier

TRAINERS = {"erm": 0.0, "coral": 1.0, "miro": 0.1}
"""With the usual weight of each one's penalty."""
_STAGES = 4
_STEMS = ("stem", "patch_embed", "act1", "bn1")


class Penalty(nn.Module):
    """ERM has none."""

    def forward(self, model: Classifier, images: Tensor) -> tuple[Tensor, Tensor | float]:
        """The images' features, and the penalty."""
        return model.features(images), 0.0


class Coral(Penalty):
    """Sun and Saenko, "Deep CORAL", 2016: the source domains' features should share a mean and a covariance."""

    def __init__(self, domains: int) -> None:
        super().__init__()
        if domains < 2:
            raise UserError("CORAL aligns source domains, and needs two or more. Arrange them as domain/class/image.")
        self._domains = domains

    def forward(self, model: Classifier, images: Tensor) -> tuple[Tensor, Tensor]:
        z = model.features(images)
        with torch.autocast(z.device.type, enabled=False):
            moments = [(part.mean(0), part.T.cov()) for part in z.float().chunk(self._domains)]
            gaps = [F.mse_loss(a[0], b[0]) + F.mse_loss(a[1], b[1]) for a, b in combinations(moments, 2)]
        return z, torch.stack(gaps).mean()


class Miro(Penalty):
    """Cha et al., "Domain Generalization by Mutual-Information Regularization with Pre-trained Models", 2022.

    The stem and each stage should stay near the pretrained encoder's, within a variance learnt for each channel.
    """

    def __init__(self, model: Classifier) -> None:
        super().__init__()
        self._pretrained = deepcopy(model).eval().requires_grad_(False)
        self._names = _stages(model.encoder)
        if not self._names:
            raise UserError(f"MIRO cannot find the stages of {model.blueprint.architecture}. Choose another trainer.")
        start = math.log(math.expm1(0.1))
        stages = self._run(self._pretrained, model.blank(1))[1]
        self.raw_variances = nn.ParameterList(x.new_full(x.shape[-1:], start) for x in stages)

    def forward(self, model: Classifier, images: Tensor) -> tuple[Tensor, Tensor]:
        (z, ours), theirs = self._run(model, images), self._run(self._pretrained, images)[1]
        variances = (F.softplus(raw) + 1e-5 for raw in self.raw_variances)
        terms = [((a - b).square() / v + v.log()).mean() for a, b, v in zip(ours, theirs, variances, strict=True)]
        return z, torch.stack(terms).sum() / 2

    def _run(self, model: Classifier, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The features, and each stage's output with its channels last."""
        outputs: list[Tensor] = []
        channels_first = getattr(model.encoder, "output_fmt", "NCHW") != "NHWC"

        def keep(layer: nn.Module, inputs: Any, x: Tensor) -> None:
            # A copy, as the next layer may work in place.
            outputs.append((x.movedim(1, -1) if x.ndim == 4 and channels_first else x).to(torch.float32, copy=True))

        hooks = [model.encoder.get_submodule(name).register_forward_hook(keep) for name in self._names]
        try:
            return model.features(images), outputs
        finally:
            for hook in hooks:
                hook.remove()


def _stages(encoder: Any) -> list[str]:
    """The stem and timm's stages. Of a plain stack of blocks, the end of each quarter."""
    known = dict(encoder.named_modules())
    stem = [name for name in _STEMS if name in known][:1]
    stages = [i["module"] for i in getattr(encoder, "feature_info", ()) if i["module"] in known.keys() - set(stem)]
    if len(stages) > _STAGES + 1:
        stages = [stages[quarter * len(stages) // _STAGES - 1] for quarter in range(1, _STAGES + 1)]
    return stem + stages if stages else []


def make_penalty(trainer: str, model: Classifier, domains: int) -> Penalty:
    return Coral(domains) if trainer == "coral" else Miro(model) if trainer == "miro" else Penalty()
