"""The precision that training runs in."""

import torch


def has_bf16() -> bool:
    """Whether the CPU has instructions for it. Elsewhere torch emulates it, several times slower than fp32."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def autocast(device: torch.device, mixed: bool) -> torch.autocast:
    cuda = device.type == "cuda"
    return torch.autocast(
        device.type, torch.float16 if cuda else torch.bfloat16, enabled=mixed and (cuda or has_bf16())
    )
