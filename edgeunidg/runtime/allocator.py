"""Tuning the C allocator."""

import ctypes
import os
import platform
from typing import Any

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_NEVER = 2**31 - 1
_LARGE = 32 << 20
_tuned: Any = None


def keep_freed_memory() -> None:
    """Make glibc reuse a step's activations for the next, where it would unmap them and fault them in again.

    This affects the whole process, so only the command line does it. glibc's own variables take precedence.
    """
    global _tuned
    if platform.libc_ver()[0] != "glibc" or {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"} & set(os.environ):
        return
    _tuned = ctypes.CDLL(None)
    _tuned.mallopt(_M_ARENA_MAX, 1)  # or each thread would keep its own
    if _tuned.mallopt(_M_MMAP_THRESHOLD, _NEVER) or _tuned.mallopt(_M_MMAP_THRESHOLD, _LARGE):  # an old glibc's most
        _tuned.mallopt(_M_TRIM_THRESHOLD, _NEVER)


def give_back_freed_memory() -> None:
    """Or what loading and the decoding of large pictures have kept would add to what learning has."""
    if _tuned:
        _tuned.malloc_trim(0)
