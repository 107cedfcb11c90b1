"""A labelled stream, which can be played again and again."""

import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from edgeunidg.errors import UserError, suggest
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.label_files import read_rows
from edgeunidg.streams.labels import read_region_labels
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, unchanged
from edgeunidg.teaching.examples import spelt
from edgeunidg.teaching.pictures import kept
from edgeunidg.training.dataset import readable
from edgeunidg.training.layout import read_folder
from edgeunidg.types import Box, Pixels

Moment = list[tuple[Pixels, str | None]]
"""A picture of each region, with its true label if it has one."""


@dataclass(frozen=True)
class Recording:
    """Where a recording is. A labelled source has `labels`, and class folders have a `domain`."""

    name: str
    data: Path
    labels: Path | None = None
    domain: str = ""

    def load(
        self, classes: Sequence[str], crops: Mapping[str | None, Box | None], limit: int | None, seed: int
    ) -> list[Moment]:
        """A label may name a class that is not among these. Class folders are shuffled."""
        if self.labels:
            return list(self._played(self.labels, classes, crops, limit))
        examples = [x for x in read_folder(self.data) if x.domain == self.domain]
        random.Random(seed).shuffle(examples)
        return [[(kept(read_image(x.path)), spelt(x.label, classes))] for x in readable(examples[:limit])]

    def _played(
        self, labels: Path, classes: Sequence[str], crops: Mapping[str | None, Box | None], limit: int | None
    ) -> Iterator[Moment]:
        cutters = {name: Crop(box, name) for name, box in crops.items()}
        with closing(open_source(self.data)) as source:
            known = list(classes)
            for row in read_rows(labels, source):
                known += {spelt(row.text, known)} - {*known}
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
        sources = sorted(path for path in data.glob("*") if path.suffix != ".csv" and path.with_suffix(".csv").exists())
        found = [Recording(path.stem, path, path.with_suffix(".csv")) for path in sources] or [
            Recording(domain or data.resolve().name, data, domain=domain)
            for domain in dict.fromkeys(example.domain for example in read_folder(data))
        ]
    names = [x.name for x in found]
    for name in only:
        if name not in names:
            raise UserError(f"No domain is called {name!r}; there are {', '.join(names)}.{suggest(name, names)}")
    return [x for x in found if x.name in only or not only]
