"""Tuning the C allocator."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NEVER = 2**31 - 1


def keep_freed_memory() -> None:
    """Make glibc reuse a step's activations for the next, where it would unmap them and fault them in again.

    This affects the whole process, so only the command line does it. glibc's own variables take precedence.
    """
    if platform.libc_ver()[0] != "glibc" or {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"} & set(os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    if mallopt(_M_MMAP_THRESHOLD, _NEVER) or mallopt(_M_MMAP_THRESHOLD, 32 << 20):  # older releases allow no more
        mallopt(_M_TRIM_THRESHOLD, _NEVER)
