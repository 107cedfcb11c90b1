"""Fetching a dataset from the Hugging Face hub's Parquet files into DomainBed's folder layout."""

import io
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, hf_hub_download
from PIL import Image
from pyarrow import ArrowException, parquet

from edgeunidg.bench.domainbed.catalogue import Known, loosely
from edgeunidg.bench.domainbed.datasets import miscounts
from edgeunidg.data.folders import is_image
from edgeunidg.data.layout import read_folder
from edgeunidg.errors import UserError, first_line
from edgeunidg.files import cannot_write, write_whole

_BY_HAND = (
    "It is not on the Hugging Face hub. Run `python -m domainbed.scripts.download --data_dir {root}` from "
    "https://github.com/facebookresearch/DomainBed, with this dataset's line enabled."
)


def problems(known: Known, folder: Path) -> str:
    """How a folder differs from the published dataset, or nothing."""
    examples = read_folder(folder)
    classes = len({example.label for example in examples})
    wrong = f"there are {classes} classes, not {known.classes}" * (classes != known.classes)
    return "; ".join(filter(None, [miscounts(known, Counter(example.domain for example in examples)), wrong]))


def by_hand(known: Known, root: Path) -> str:
    return _BY_HAND.format(root=root)


def fetch(known: Known, root: Path, on_file: Callable[[int, int], None]) -> Path:
    """The folder gets its name only once it is whole. Until then, another call goes on where this one ended."""
    assert known.hub is not None
    folder, work = root / known.folder, root / f".{known.folder}.part"
    pinned = work / "revision"
    with _from_hub(known):
        info = HfApi().dataset_info(known.hub, revision=pinned.read_text() if pinned.is_file() else None)
    names = sorted(file.rfilename for file in info.siblings or () if file.rfilename.endswith(".parquet"))
    if not names:
        raise UserError(f"{known.hub} no longer holds Parquet files. Get {known.name} with DomainBed's own script.")
    write_whole(pinned, str(info.sha))
    try:
        for number, name in enumerate(names):
            on_file(number, len(names))
            if not (done := work / f"{number}.done").exists():
                with _from_hub(known):
                    file = hf_hub_download(known.hub, name, repo_type="dataset", revision=info.sha, local_dir=work)
                try:
                    _unpack(Path(file), known, work / "images", prefix=f"{number:03d}")
                except (ArrowException, LookupError, TypeError, ValueError) as error:
                    Path(file).unlink()
                    raise UserError(f"Cannot unpack {name} of {known.hub}: {first_line(error)}. Try again.") from error
                done.touch()
                Path(file).unlink()
        if wrong := problems(known, work / "images"):
            raise UserError(f"{known.hub} is not {known.name} as published: {wrong}. It is kept in {work / 'images'}.")
        (work / "images").rename(folder)
        shutil.rmtree(work)
    except OSError as error:
        raise cannot_write(folder, error) from error
    return folder


@contextmanager
def _from_hub(known: Known) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client's errors share no base class from one release to the next
        raise UserError(
            f"Cannot get {known.hub} from the Hugging Face hub ({type(error).__name__}: {first_line(error)}). "
            "Check the network and the free space; the same command goes on from here."
        ) from error


def _unpack(file: Path, known: Known, folder: Path, prefix: str) -> None:
    """A few rows at a time, and each image's bytes as they are."""
    domains = {loosely(name): name for name in known.images}
    with parquet.ParquetFile(file) as table:
        described = json.loads((table.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        features = described.get("info", {}).get("features", {})
        names = {column: features.get(column, {}).get("names") for column in ("domain", "label")}
        names["domain"] = names["domain"] or list(known.images)
        rows = (row for batch in table.iter_batches(64, columns=["image", *names]) for row in batch.to_pylist())
        for number, row in enumerate(rows):
            domain, label = (_name(row[column], names[column]) for column in names)
            content = row["image"]["bytes"]
            path = folder / domains[loosely(domain)] / label / f"{prefix}-{number:06d}{_suffix(row['image'])}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _name(value: Any, names: list[str] | None) -> str:
    """One folder's name, whatever the file says."""
    name = str(names[value] if isinstance(value, int) and names else value)
    return name.replace("/", "_").replace("\\", "_").lstrip(".") or "_"


def _suffix(image: dict[str, Any]) -> str:
    if is_image(path := Path(image.get("path") or "")):
        return path.suffix.lower()
    with Image.open(io.BytesIO(image["bytes"])) as opened:
        return ".jpg" if opened.format in ("JPEG", "MPO") else f".{opened.format}".lower()
