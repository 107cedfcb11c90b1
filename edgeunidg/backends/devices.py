"""Choosing the device."""

import logging
import warnings
from collections.abc import Callable

import torch

from edgeunidg import gpu
from edgeunidg.config import gpu_index
from edgeunidg.errors import UserError, first_line

log = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    index = gpu_index(name)
    if index is None or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds no GPU or no driver" if torch.version.cuda else "was built without CUDA"
        raise UserError(f"CUDA is not available: torch {torch.__version__} {cause}. Fix that, or use --device cpu.")
    if index >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no {name}: this machine has {count} GPU(s). Count from cuda:0.")
    device = torch.device("cuda", index)
    if gpu.run(lambda: _has_kernels(device)):
        return device
    trouble = (
        f"torch {torch.__version__} has no kernels for {torch.cuda.get_device_name(device)}. "
        "Install a build of torch for that GPU"
    )
    if name != "auto":
        raise UserError(f"{trouble}, or use --device cpu.")
    log.warning("%s. Running on the CPU.", trouble)
    return torch.device("cpu")


def run_on(device: torch.device, work: Callable[[], gpu.Result]) -> gpu.Result:
    """In the GPU's thread, or for the CPU in this one."""
    return gpu.run(work) if device.type == "cuda" else work()


def _has_kernels(device: torch.device) -> bool:
    """`is_available` only says that there is a driver and a GPU."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.ones(1, device=device).cpu()
    except RuntimeError as error:
        if "no kernel image" not in first_line(error):
            raise
        return False
    return True
