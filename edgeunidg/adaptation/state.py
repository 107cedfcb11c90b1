"""Fixed-size state, changed only in place, so that captured graphs stay valid."""

from collections.abc import Mapping
from typing import ClassVar

import torch
from torch import Tensor


class Stateful:
    """Owns tensors and other stateful parts, and can save, restore and reset them all."""

    fleeting: ClassVar[tuple[str, ...]] = ()
    """Tensors and parts that hold camera images, or make sense only with those. They are never stored."""

    def __init__(self) -> None:
        self._owned: dict[str, tuple[Tensor, Tensor | float]] = {}

    def _own(self, name: str, tensor: Tensor) -> Tensor:
        """Make `tensor` part of the state. `reset` returns it to the value that it has now."""
        self._owned[name] = (tensor, tensor.detach().clone())
        return tensor

    def _own_filled(
        self,
        name: str,
        shape: tuple[int, ...],
        value: float,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> Tensor:
        """Like `_own` for a constant tensor, without the cost of a copy."""
        tensor = torch.full(shape, value, device=device, dtype=dtype)
        self._owned[name] = (tensor, value)
        return tensor

    def start_from_here(self) -> None:
        """Have `reset` return to the present values."""
        self._owned = {name: (tensor, tensor.detach().clone()) for name, (tensor, _) in self._owned.items()}

    def _initial(self, name: str) -> Tensor:
        """What `reset` returns this tensor to."""
        return torch.as_tensor(self._owned[name][1])

    def _parts(self) -> dict[str, "Stateful"]:
        return {name.lstrip("_"): part for name, part in vars(self).items() if isinstance(part, Stateful)}

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        tensors = {name: tensor for name, (tensor, _) in self._owned.items()}
        for prefix, part in self._parts().items():
            tensors |= {f"{prefix}.{name}": tensor for name, tensor in part.tensors().items()}
        return tensors

    def lasting(self) -> dict[str, Tensor]:
        """The live tensors that may be stored. Their names and layouts are a file format: see `runtime.saved`."""
        tensors = {name: tensor for name, (tensor, _) in self._owned.items() if name not in self.fleeting}
        for prefix, part in self._parts().items():
            if prefix not in self.fleeting:
                tensors |= {f"{prefix}.{name}": tensor for name, tensor in part.lasting().items()}
        return tensors

    def load_lasting(self, stored: Mapping[str, Tensor]) -> None:
        """Continue from what `lasting` gave."""
        lasting = self.lasting()
        self.load_state_dict({name: x for name, x in self.tensors().items() if name not in lasting} | dict(stored))

    def settle(self) -> None:
        """It will learn no more, so its weights can be traced as constants."""
        for part in self._parts().values():
            part.settle()

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of everything that has been learnt."""
        return {name: tensor.detach().clone() for name, tensor in self.tensors().items()}

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Continue from a `state_dict`. One that does not fit is refused, and changes nothing."""
        tensors = self.tensors()
        for name in sorted(tensors.keys() | state.keys()):
            if name not in tensors or name not in state or tensors[name].shape != state[name].shape:
                raise ValueError(f"The state is from another method or model: {name!r} does not fit.")
        for name, tensor in tensors.items():
            tensor.copy_(state[name])

    @torch.no_grad()
    def reset(self) -> None:
        """Forget everything that has been learnt."""
        for tensor, initial in self._owned.values():
            if isinstance(initial, Tensor):
                tensor.copy_(initial)
            else:
                tensor.fill_(initial)
        for part in self._parts().values():
            part.reset()
