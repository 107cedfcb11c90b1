"""The folders that a sweep runs on. Only their file names are ever held in memory."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from edgeunidg.bench.domainbed.catalogue import CATALOGUE, Known, loosely, recognise
from edgeunidg.bench.keys import digest, file_digest
from edgeunidg.data.labelled import LabelledImage
from edgeunidg.data.layout import read_folder
from edgeunidg.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Dataset:
    name: str
    folder: Path
    images: dict[str, int]
    """By domain."""
    fingerprint: str
    """Changes with any image's path or content, so a copy of the folder has the same."""
    known: Known | None


@lru_cache(maxsize=1)
def listing(folder: Path, fingerprint: str) -> list[LabelledImage]:
    """For a job, which must see the very files that its key stands for."""
    examples = read_folder(folder)
    if _fingerprint(examples) != fingerprint:
        raise UserError(f"{folder} has changed since the sweep began, or differs on this worker.")
    return examples


def relative(example: LabelledImage) -> str:
    return f"{example.domain}/{example.path.parent.name}/{example.path.name}"


def _fingerprint(examples: Sequence[LabelledImage]) -> str:
    return digest([f"{relative(example)} {file_digest(example.path)}" for example in examples])


def find_datasets(folders: Sequence[Path]) -> list[Dataset]:
    """Each folder is a dataset, or holds some of DomainBed's under their usual names."""
    found: dict[str, Dataset] = {}
    for given in folders:
        inside = [given / known.folder for known in CATALOGUE if (given / known.folder).is_dir()]
        for folder in inside or [given]:
            dataset = _read(folder.absolute())
            if found.setdefault(dataset.name, dataset).folder.resolve() != folder.resolve():
                raise UserError(f"{found[dataset.name].folder} and {folder} are both {dataset.name}. Give only one.")
    return list(found.values())


def _read(folder: Path) -> Dataset:
    examples = read_folder(folder)
    images = dict(Counter(example.domain for example in examples))
    if len(images) < 2:
        raise UserError(f"{folder} has no domain to leave out. Arrange two or more as domain/class/image.")
    known = recognise(images)
    if known and (wrong := miscounts(known, images)):
        log.warning("%s is not the whole of %s: %s.", folder, known.name, wrong)
    name = known.name if known else folder.resolve().name
    return Dataset(name, folder, images, _fingerprint(examples), known)


def miscounts(known: Known, images: dict[str, int]) -> str:
    """How these counts differ from the published ones, or nothing."""
    found = {loosely(domain): count for domain, count in images.items()}
    return "; ".join(
        f"{domain} has {found.get(loosely(domain), 0):,} images, not {count:,}"
        for domain, count in known.images.items()
        if found.get(loosely(domain), 0) != count
    )
