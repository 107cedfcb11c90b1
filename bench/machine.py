"""The hardware and software that a figure was measured on."""

import platform
import re
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import psutil

from edgeunidg.backends.exported.providers import cpu_threads
from edgeunidg.errors import UserError
from edgeunidg.exporters.runtime import onnxruntime


def describe_machine() -> dict[str, Any]:
    facts = {"cpu": _cpu(), "threads": cpu_threads(), "system": platform.system(), "python": platform.python_version()}
    for name in ("edgeunidg", "torch", "timm"):
        with suppress(PackageNotFoundError):  # in the light install
            facts[name] = version(name)
    with suppress(UserError):
        facts["onnxruntime"] = onnxruntime().__version__
    return facts


def peak_resident() -> int:
    if sys.platform == "linux":  # where `getrusage` also counts the process that started this one
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _cpu() -> str:
    with suppress(OSError):
        if found := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return found[1]
    return platform.processor() or platform.machine()
