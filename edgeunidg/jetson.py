"""Recognising a Jetson."""

import platform
import re
from contextlib import suppress
from pathlib import Path

RELEASE_FILE = Path("/etc/nv_tegra_release")
_JETPACKS = {32: 4, 34: 5, 35: 5, 36: 6, 38: 7, 39: 7}


def is_jetson() -> bool:
    return "tegra" in platform.release() or RELEASE_FILE.exists()


def release() -> tuple[int | None, str] | None:
    """JetPack's major version if it is known, and the version of Jetson Linux, such as (6, "36.4.3")."""
    with suppress(OSError):
        if found := re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", RELEASE_FILE.read_text(errors="replace")):
            return _JETPACKS.get(int(found[1])), f"{found[1]}.{found[2]}"
    return None
