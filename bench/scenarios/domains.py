"""What `bench streams` runs on: a model with labelled images or a labelled video, for each domain."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, islice, repeat
from pathlib import Path

import numpy as np

from edgeunidg.bench.scenarios import effects
from edgeunidg.bench.scenarios.scripts import ON_SOURCE_IMAGES, SCENARIOS, Labelled, Script, Shot, Stage
from edgeunidg.data.folders import find_images
from edgeunidg.data.labelled import LabelledImage, match_classes, readable
from edgeunidg.data.layout import read_folder
from edgeunidg.errors import UserError, suggest
from edgeunidg.models.checkpoint import load_model
from edgeunidg.models.classifier import Classifier, checksum
from edgeunidg.pictures.decoding import read_image
from edgeunidg.streams.labels import read_labels
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.text import read_lines

VIDEO_PASSES = {"video": 1, "video-fifth-pass": 5}
_STRETCH, _AFTER = 900, 300  # frames


@dataclass
class Domain:
    name: str
    model: Classifier
    images: Sequence[Labelled] = ()
    source_images: Sequence[Labelled] = ()
    """From the model's own domains, but not trained on."""
    video: tuple[Path, dict[int, int]] | None = None
    foreign: Sequence[Path] = ()
    """Images of none of the model's classes."""

    def scenarios(self) -> list[str]:
        if self.video:
            return [*VIDEO_PASSES, "after-black", "after-blotches", *["after-foreign"] * bool(self.foreign)]
        return [name for name in SCENARIOS if self.source_images or name != "no-shift"]

    def script(self, scenario: str, limit: int | None, seed: int) -> Script:
        if self.video and scenario not in VIDEO_PASSES:
            return self._interrupted(*self.video, scenario, np.random.default_rng(seed))
        if self.video:
            return Script(self.model, self._play(*self.video, VIDEO_PASSES[scenario]))
        images = (scenario in ON_SOURCE_IMAGES and self.source_images) or self.images
        return SCENARIOS[scenario](Stage(self.model, images, limit, seed))

    def _interrupted(self, path: Path, labels: dict[int, int], scenario: str, rng: np.random.Generator) -> Script:
        """A bad stretch, somewhere in the middle third of the video. The frames just after it are scored."""
        start, resize = round(max(labels) * rng.uniform(1 / 3, 2 / 3)), self.model.resize
        order = cycle(rng.permutation(len(self.foreign)))
        stretch = {
            "after-black": repeat(np.zeros((resize.height, resize.width, 3), np.uint8)),
            "after-blotches": effects.blotches(resize.height, resize.width, rng),
            "after-foreign": (resize(read_image(self.foreign[index])) for index in order),
        }[scenario]
        video = self._play(path, labels, 1)
        unscored = chain((pixels for pixels, _ in islice(video, start)), islice(stretch, _STRETCH))
        shots = chain(zip(unscored, repeat(None)), islice(video, _AFTER))
        return Script(self.model, shots, stretch=(start, start + _STRETCH))

    def _play(self, path: Path, labels: dict[int, int], passes: int) -> Iterator[Shot]:
        for number in range(1, passes + 1):
            with closing(open_source(path)) as source, closing(source.read(self.model.resize)) as samples:
                for sample in samples:
                    yield sample.pixels, labels.get(sample.frame.index) if number == passes else None

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the model, the labels, or any file's name, size or time."""
        statistics = self.model.statistics and checksum(vars(self.model.statistics))
        groups = (self.images, self.source_images, [self.video] if self.video else [], [(p, 0) for p in self.foreign])
        files = [[(p.name, p.stat().st_size, p.stat().st_mtime_ns, label) for p, label in group] for group in groups]
        return hashlib.sha256(repr([self.model.fingerprint(), statistics, files]).encode()).hexdigest()


def find_domains(
    model: str,
    data: Path,
    *,
    labels: Path | None = None,
    held_out: Path | None = None,
    foreign: Path | None = None,
    only: Sequence[str] = (),
) -> list[Domain]:
    """`{domain}` in the model's path stands for each domain's name."""
    if data.is_file():
        return [_video_domain(load_model(model), data, labels, foreign)]
    if labels is not None:
        raise UserError("--labels is for a video. A folder's labels are its class folders.")
    examples = read_folder(data)
    names = list(dict.fromkeys(example.domain or data.resolve().name for example in examples))
    for name in only:
        if name not in names:
            raise UserError(f"No domain is called {name!r}; there are {', '.join(names)}.{suggest(name, names)}")
    models = {name: load_model(model.replace("{domain}", name)) for name in only or names}
    unseen = []
    if held_out:
        unseen = read_folder(held_out) if held_out.is_dir() else read_held_out(held_out, data, examples)
    domains = []
    for name, classifier in models.items():
        own = readable([example for example in examples if example.domain in (name, "")])
        others = readable([example for example in unseen if example.domain != name])
        domains.append(
            Domain(name, classifier, _labelled(own, classifier), _labelled(others, classifier) if others else ())
        )
    return domains


def read_held_out(path: Path, data: Path, examples: Sequence[LabelledImage]) -> list[LabelledImage]:
    """A list of paths within `data`."""
    known = {example.path.relative_to(data).as_posix(): example for example in examples}
    lines = [line.replace("\\", "/").removeprefix("./") for line in read_lines(path) if line[0] != "#"]
    if missing := [line for line in lines if line not in known]:
        raise UserError(f"{path} lists {missing[0]!r}, which is no image of {data}. Give paths relative to it.")
    return [known[line] for line in lines]


def _labelled(examples: Sequence[LabelledImage], model: Classifier) -> list[Labelled]:
    images = [(e.path, model.classes.index(e.label)) for e in match_classes(examples, model.classes)]
    if len({label for _, label in images}) < 2:
        raise UserError(
            f"The scenarios need images of at least two of the model's classes, beside {images[0][0].parent}."
        )
    return images


def _video_domain(model: Classifier, video: Path, labels: Path | None, foreign: Path | None) -> Domain:
    if labels is None:
        raise UserError(f"{video} needs labels to be scored. Give --labels a CSV with the columns frame,label.")
    with closing(open_source(video)) as source:
        truth = read_labels(labels, source, model.classes)
    others = (
        [x.path for x in readable([LabelledImage(path, "", "") for path in find_images(foreign)])] if foreign else []
    )
    if foreign and not others:
        raise UserError(f"--foreign {foreign} has no images. Give a folder of pictures of other things.")
    indices = {frame: model.classes.index(name) for frame, name in truth.items()}
    return Domain(video.stem, model, video=(video, indices), foreign=others)
