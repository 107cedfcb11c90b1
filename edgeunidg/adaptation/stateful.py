"""State of a fixed size that changes only in place, so that captured graphs stay valid."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

Part = TypeVar("Part", bound="Stateful")


class Stateful(nn.Module):
    """A module whose `state_dict` holds exactly what was given a name here. Those names are the saved state's format.

    A buffer that holds pictures, or makes sense only with them, is not `persistent`, and so is never saved.
    """

    # Assigning an attribute registers nothing, so renaming one cannot change the format.
    __setattr__ = object.__setattr__  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__()
        self._initial: dict[str, Tensor] = {}

    def _part(self, name: str, part: Part) -> Part:
        self.add_module(name, part)
        return part

    def _buffer(self, name: str, tensor: Tensor) -> Tensor:
        """`reset` returns it to the value that it has now."""
        self.register_buffer(name, tensor)
        self._initial[name] = tensor.detach().clone()
        return tensor

    def _filled(
        self,
        name: str,
        shape: tuple[int, ...],
        value: float,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
        *,
        persistent: bool = True,
    ) -> Tensor:
        """A buffer that starts with one value throughout, which spares the copy."""
        tensor = torch.full(shape, value, device=device, dtype=dtype)
        self.register_buffer(name, tensor, persistent)
        self._initial[name] = torch.full((), value, device=device, dtype=dtype)
        return tensor

    def start_from_here(self) -> None:
        """Have `reset` return to the present values."""
        self._initial = {name: tensor.clone() for name, tensor in self.named_buffers(recurse=False)}

    def snapshot(self) -> dict[str, Tensor]:
        """A copy of every buffer, persistent or not."""
        return {name: tensor.clone() for name, tensor in self.named_buffers()}

    @torch.no_grad()
    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Continue from a `state_dict` or a `snapshot`. One that does not fit is refused, and changes nothing."""
        buffers = dict(self.named_buffers())
        for name in sorted(self.state_dict().keys() | state.keys()):
            if name not in buffers or name not in state or buffers[name].shape != state[name].shape:
                raise ValueError(f"The state is from another method or model: {name!r} does not fit.")
        for name, tensor in state.items():
            buffers[name].copy_(tensor)

    @torch.no_grad()
    def reset(self) -> None:
        """Forget everything that has been learnt."""
        for name, initial in self._initial.items():
            self.get_buffer(name).copy_(initial)
        for part in self.children():
            part.reset()  # type: ignore[operator]
