"""Adam over one flat vector of weights."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from edgeunidg.adaptation.engine import Engine
from edgeunidg.adaptation.stateful import Stateful

_ALIGNMENT = 64  # cuDNN's fast kernels need aligned weights


class Optimiser(Stateful):
    """Turns the parameters into views of `weights`, so that updating or saving them is one operation.

    The update is fused, and is skipped on the device if a gradient is not finite. In fp16 the loss is
    scaled: the scale halves at each skip and creeps back up.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], lr: float, engine: Engine) -> None:
        super().__init__()
        self._lr = lr
        self._pace = self._filled("pace", (), 1, engine.device)  # the share of each update that is applied
        self._trained = list(parameters)
        sizes = [-(-p.numel() // _ALIGNMENT) * _ALIGNMENT for p in self._trained]
        weights = torch.zeros(sum(sizes), device=engine.device)
        self._gradient = torch.zeros_like(weights)
        self._gradients = []
        for p, slot, gradient in zip(self._trained, weights.split(sizes), self._gradient.split(sizes), strict=True):
            p.data = slot.as_strided(p.shape, p.stride()).copy_(p.data)
            p.requires_grad_(True)
            self._gradients.append(gradient.as_strided(p.shape, p.stride()))
        self.weights = self._buffer("weights", weights)
        self._first = self._initial["weights"]
        self._moments = [self._filled(name, weights.shape, 0, engine.device) for name in ("mean", "square")]
        self._count = self._filled("count", (), 0, engine.device)
        self._max_scale = engine.loss_scale
        self._scale = self._filled("scale", (), self._max_scale, engine.device)

    def step(self, loss: Tensor, wanted: Tensor | None = None) -> None:
        """If it is not `wanted`, not even momentum moves the weights."""
        gradients = torch.autograd.grad(loss * self._scale, self._trained, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_copy_(self._gradients, list(gradients))
            self._gradient /= self._scale
            failed = ~self._gradient.square().sum().isfinite()
            update = torch.zeros_like(self.weights)
            adam(
                [update],
                [self._gradient],
                self._moments[:1],
                self._moments[1:],
                [],
                [self._count],
                fused=True,
                found_inf=(failed if wanted is None else failed | ~wanted).float(),
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=self._lr,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
            self._scale.mul_(torch.where(failed, 0.5, 1.01)).clamp_(1.0, self._max_scale)
            self.weights.addcmul_(update, self._pace)
            self._pace.mul_(1.01).clamp_(1e-6, 1.0)

    def detach(self) -> None:
        """Take no more steps, so that the weights can be traced as constants."""
        for parameter in self._trained:
            parameter.requires_grad_(False)

    def pull(self, share: float) -> None:
        """Move the weights this share of the way back to the first."""
        self.weights.lerp_(self._first, share)

    def back_off(self) -> None:
        """Return to the first weights, at a tenth of the pace. Each step then raises the pace by 1%."""
        pace = self._pace / 10
        self.reset()
        self._pace.copy_(pace)
