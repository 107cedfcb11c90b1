"""A labelled stream, which can be played again and again."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean

from edgeunidg.bench.tables import grouped
from edgeunidg.config import RegionConfig
from edgeunidg.data.labelled import readable
from edgeunidg.data.layout import read_folder
from edgeunidg.errors import UserError, suggest
from edgeunidg.pictures.decoding import read_image
from edgeunidg.runtime.site_file import read_site
from edgeunidg.streams.label_files import read_columns, read_rows
from edgeunidg.streams.labels import read_region_labels
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, unchanged
from edgeunidg.teaching.classes import spelt, united
from edgeunidg.teaching.pictures import kept
from edgeunidg.types import Box, Pixels

_BOX = ("x", "y", "width", "height")
Crops = Mapping[str | None, Box | None]
Moment = list[tuple[Pixels, str | None]]
"""A picture of each region, with its true label if it has one."""


@dataclass(frozen=True)
class Recording:
    """Where a recording is. A labelled source has `labels`, and class folders have a `domain`."""

    name: str
    data: Path
    labels: Path | None = None
    domain: str = ""
    pair: tuple[str, str] | None = None
    """If only two of the domain's classes are wanted."""

    def load(self, classes: Sequence[str], crops: Crops, limit: int | None, seed: int) -> list[Moment]:
        """A label may name a class that is not among these. Class folders are shuffled."""
        if self.labels:
            return list(self._played(self.labels, classes, crops, limit))
        examples = [x for x in read_folder(self.data) if x.domain == self.domain]
        examples = [x for x in examples if not self.pair or x.label in self.pair]
        random.Random(seed).shuffle(examples)
        return [[(kept(read_image(x.path)), spelt(x.label, classes))] for x in readable(examples[:limit])]

    def _played(self, labels: Path, classes: Sequence[str], crops: Crops, limit: int | None) -> Iterator[Moment]:
        cutters = {name: Crop(box, name) for name, box in crops.items()}
        with closing(open_source(self.data)) as source:
            known = united(classes, dict.fromkeys(row.text for row in read_rows(labels, source)))
            truth = read_region_labels(labels, source, dict.fromkeys(crops, known))
            with closing(source.read(unchanged)) as items:
                for frame in (item.frame for item in items if isinstance(item, Sample)):
                    if frame.index == limit:
                        return
                    yield [(kept(cut(frame.image)), truth[name].get(frame.index)) for name, cut in cutters.items()]


def find_recordings(data: Path, labels: Path | None, only: Sequence[str]) -> list[Recording]:
    """A source with its `labels`, a folder of sources that each have a CSV of their name, or class folders."""
    if labels:
        found = [Recording(data.stem, data, labels)]
    elif data.is_file():
        raise UserError(f"{data} needs labels to be scored. Give --labels a CSV with the columns frame,label.")
    else:
        found = _with_tables(sorted(data.glob("*"))) or [
            Recording(domain or data.resolve().name, data, domain=domain)
            for domain in dict.fromkeys(example.domain for example in read_folder(data))
        ]
    names = [x.name for x in found]
    for name in only:
        if name not in names:
            raise UserError(f"No domain is called {name!r}; there are {', '.join(names)}.{suggest(name, names)}")
    return [x for x in found if x.name in only or not only]


def find_sites(paths: Sequence[Path]) -> list[Recording]:
    """Each path is a source with a CSV of its name, or a folder of such."""
    found = []
    for path in paths:
        if not (own := _with_tables([path]) or _with_tables(sorted(path.glob("*")))):
            raise UserError(
                f"{path} is no site. Give a folder of pictures or a video, with a CSV of its name beside it."
            )
        found += own
    names = [recording.name for recording in found]
    return [replace(x, name=str(x.data)) if names.count(x.name) > 1 else x for x in found]


def find_pairs(folders: Sequence[Path]) -> list[Recording]:
    """Each two classes of each domain of these class folders."""
    found = []
    for folder in folders:
        for domain, examples in grouped(read_folder(folder), lambda example: example.domain).items():
            if len(classes := sorted({example.label for example in examples})) < 2:
                raise UserError(f"{folder / domain} has only one class, so it has no pairs.")
            for pair in combinations(classes, 2):
                found.append(Recording(f"{folder / domain}: {' and '.join(pair)}", folder, domain=domain, pair=pair))
    return found


def _with_tables(paths: Sequence[Path]) -> list[Recording]:
    pairs = ((path, path.parent / f"{path.stem}.csv") for path in paths if path.exists())
    return [Recording(path.stem, path, table) for path, table in pairs if path != table and table.exists()]


def read_crops(path: Path | None) -> Crops:
    """From a site file with one camera, or from a CSV."""
    if path is None:
        return {None: None}
    if path.suffix.lower() != ".csv":
        camera, *others = read_site(path).all_cameras().values()
        if others:
            raise UserError(f"{path} has several cameras. Give a file with the regions of one.")
        return {name: region.crop for name, region in camera.all_regions().items()}
    rows = read_columns(path, ("region", *_BOX))
    if not rows:
        raise UserError(f"{path} has no crops. Give it the columns region,{','.join(_BOX)}.")
    boxes = {name: box for name, *box in rows}
    if len(boxes) < len(rows) or "" in boxes:
        raise UserError(f"{path} has a region twice, or one without a name. Give each row a name of its own.")
    return {name: RegionConfig.of({"crop": box}, lambda _: str(path)).crop for name, box in boxes.items()}


def class_mean(guesses: Sequence[str], truth: Sequence[str | None]) -> float:
    """In percent. Plain accuracy would hide a rare class that is never found."""
    classes = grouped((pair for pair in zip(guesses, truth, strict=True) if pair[1]), lambda pair: pair[1])
    return 100 * fmean(fmean(guess == label for guess, label in pairs) for pairs in classes.values())
