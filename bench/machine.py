"""The hardware and software that a figure was measured on."""

import platform
import re
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from edgeunidg.errors import UserError
from edgeunidg.exporters.runtime import onnxruntime


def describe_machine() -> dict[str, Any]:
    facts = {"cpu": _cpu(), "threads": torch.get_num_threads(), "system": platform.system()}
    facts |= {"python": platform.python_version(), **{name: version(name) for name in ("edgeunidg", "torch", "timm")}}
    with suppress(UserError):
        facts["onnxruntime"] = onnxruntime().__version__
    return facts


def _cpu() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
