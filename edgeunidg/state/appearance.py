"""The file of what a meter's digits look like.

Its metadata has `format_version` and a `checksum`. Each tensor has a row for each kept picture of the last two wheels:
its edges in `templates`, its correlation with the others in `likeness`, and each digit's chance, by the model in
`guesses` and by the sequence in `digits`.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from edgeunidg.errors import check_format, first_line
from edgeunidg.files import checksum, short_hash, write_whole

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_NAME = "meter-{}.safetensors"


def appearance_file(folder: Path, meter: str) -> Path:
    return folder / _NAME.format(short_hash(meter))


def appearance_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(_NAME.format("*")))


def read_appearance(path: Path) -> dict[str, NDArray[Any]] | None:
    """None if there is none, or if it is damaged."""
    try:
        with safe_open(path, "np") as file:
            metadata, tensors = file.metadata() or {}, {name: file.get_tensor(name).copy() for name in file.keys()}  # noqa: SIM118
        check_format(path, int(metadata["format_version"]), FORMAT_VERSION)
        if checksum(tensors) == metadata["checksum"]:
            return tensors
        raise ValueError("its checksum does not match")
    except FileNotFoundError:
        return None
    except (OSError, SafetensorError, ValueError, KeyError) as error:
        log.warning("%s is damaged (%s), so its meter learns its digits anew.", path, first_line(error))
        return None


def write_appearance(path: Path, tensors: Mapping[str, NDArray[Any]]) -> None:
    packed = {name: np.ascontiguousarray(x) for name, x in tensors.items()}
    metadata = {"format_version": str(FORMAT_VERSION), "checksum": checksum(packed)}
    write_whole(path, safetensors.numpy.save(packed, metadata))
