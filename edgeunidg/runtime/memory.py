"""The process's memory."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Make glibc reuse a step's activations for the next, where it would unmap them and fault them in again.

    This affects the whole process, so only the command line does it. glibc's own variables take precedence.
    """
    if platform.libc_ver()[0] == "glibc":
        for option, variable in ((_M_TRIM_THRESHOLD, "TRIM"), (_M_MMAP_THRESHOLD, "MMAP")):
            if f"MALLOC_{variable}_THRESHOLD_" not in os.environ:
                ctypes.CDLL(None).mallopt(option, 2**31 - 1)
