"""Choosing the device."""

import re

import torch

from edgeunidg.errors import UserError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    match = re.fullmatch(r"cuda(?::([0-9]+))?", name)
    if match is None:
        raise UserError(f"Unknown device {name!r}. Give auto, cpu, cuda or cuda:N.")
    if not torch.cuda.is_available():
        cause = "finds no GPU or no driver" if torch.version.cuda else "was built without CUDA"
        raise UserError(f"CUDA is not available: torch {torch.__version__} {cause}. Fix that, or use --device cpu.")
    index, count = int(match[1] or 0), torch.cuda.device_count()
    if index >= count:
        raise UserError(f"There is no {name}: this machine has {count} GPU(s). Count from cuda:0.")
    return torch.device("cuda", index)
