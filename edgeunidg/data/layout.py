"""Reading a dataset's classes, domains and splits from its folders. docs/training.md lists the layouts."""

import logging
import re
import shutil
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgeunidg.data.folders import Listing, scan
from edgeunidg.data.labelled import TEST, TRAIN, VALIDATION, LabelledImage
from edgeunidg.errors import UserError, some
from edgeunidg.streams.label_files import labels_of_files

log = logging.getLogger(__name__)

LAYOUTS = ("auto", "class", "domain/class")
_ARRANGE = "Arrange it as class/image or domain/class/image."
_SPLITS = {
    TRAIN: "train|training",
    VALIDATION: "val|valid|validation|validate|dev",
    TEST: "test|testing|pred|predict|prediction",
}
_Folders = dict[Path, tuple[str, ...]]
"""For each image, the names of those of its folders whose meaning is still open."""


@dataclass(frozen=True)
class Found:
    examples: list[LabelledImage]
    summary: str
    warnings: list[str]

    def report(self) -> list[LabelledImage]:
        log.info("%s", self.summary)
        for warning in self.warnings:
            log.warning("%s", warning)
        return self.examples


def read_folder(folder: Path) -> list[LabelledImage]:
    """The labelled images that may be learnt from."""
    return [example for example in survey(folder).examples if example.split != TEST]


def survey(folder: Path, layout: str = "auto") -> Found:
    listing = _listing(folder, layout)
    folders = {path: path.relative_to(folder).parts[:-1] for path in listing.images}
    if any(len(names) > 1 and names[0] == "dataset" for names in folders.values()):
        folders = _frigate(folders, listing)
    folders, wrapper = _unwrapped(folders, layout.count("/") + 1)
    parts = _by_split(folders, listing)
    own = {names for names in parts[next(iter(parts))].values() if names}
    if len({names[0] for names in own}) < 2 and (rows := labels_of_files(_tables(listing), list(folders))):
        reading, hint = "images with a table of labels", ""
        examples = [LabelledImage(x, rows[x], "", split) for split, part in parts.items() for x in part if x in rows]
    elif not own:
        raise UserError(f"{folder} has no images inside class folders, and no CSV that labels them by name. {_ARRANGE}")
    else:
        layout, hint = _choose(own) if layout == "auto" else (layout, "")
        depth, reading = layout.count("/"), f"{layout}/image"
        examples = [
            LabelledImage(path, names[depth], names[0] if depth else wrapper, split)
            for split, part in parts.items()
            for path, names in part.items()
            if len(names) > depth
        ]
        if not examples:
            raise UserError(f"{folder} is not arranged as {reading}. Leave out --layout.")
    labelled = {example.path for example in examples}
    listing.passed_over["image(s) with no class"] = [x for part in parts.values() for x in part if x not in labelled]
    examples, warnings = _one_spelling(examples)
    examples = _trained_classes(examples, listing)
    warnings += _empty_classes(listing, examples)
    return Found(examples, f"Read {folder} as {reading}: {_counts(examples)}.{hint}{listing.remarks()}", warnings)


def _listing(folder: Path, layout: str) -> Listing:
    if layout not in LAYOUTS:
        raise UserError(f"Unknown layout {layout!r}. Choose from {', '.join(LAYOUTS)}.")
    if not folder.is_dir():
        archives = (".7z", ".rar", *(suffix for _, suffixes, _ in shutil.get_unpack_formats() for suffix in suffixes))
        if folder.exists() and folder.name.lower().endswith(archives):
            raise UserError(f"The data {folder} is an archive. Unpack it, and give the folder.")
        raise UserError(f"The data folder {folder} {'is a file' if folder.exists() else 'does not exist'}. {_ARRANGE}")
    listing = scan(folder)
    if not listing.images:
        raise UserError(f"{folder} has no images.{listing.remarks()} {_ARRANGE}")
    for path in listing.others():
        inside = path.relative_to(folder).parts
        yolo = "labels" in inside[:-1] and folder.joinpath(*inside[: inside.index("labels")], "images").is_dir()
        if yolo or path.name.endswith(".coco.json") or (path.suffix == ".xml" and "Annotations" in inside):
            raise UserError(
                f"{folder} is a dataset for object detection: {path} holds boxes, and a classifier needs one class for "
                "each picture. Export it for classification, or crop the boxes into class folders."
            )
    return listing


def _tables(listing: Listing) -> list[Path]:
    return sorted(x for x in listing.others() if x.suffix.lower() in (".csv", ".tsv") and "submission" not in x.name)


def _frigate(folders: _Folders, listing: Listing) -> _Folders:
    """Frigate keeps its classes in `dataset`, and beside that the pictures that wait for a label."""
    beside = [path for path, names in folders.items() if names[:1] != ("dataset",)]
    if any(folders[path] not in ((), ("train",)) for path in beside):
        return folders
    listing.passed_over["image(s) outside `dataset`"] = beside
    return {path: names[1:] for path, names in folders.items() if names[:1] == ("dataset",)}


def _unwrapped(folders: _Folders, least: int) -> tuple[_Folders, str]:
    """Without the folders around them all, such as the one that unpacking adds. The last may name a lone domain."""
    wrapper = ""
    while len(tops := {x[0] for x in folders.values() if x}) == 1 and max(map(len, folders.values())) > least:
        folders, wrapper = {path: names[1:] for path, names in folders.items()}, tops.pop()
    return folders, wrapper


def _split_of(name: str) -> str | None:
    """`train`, `Training_set` and `seg_train` all name the same one."""
    words = re.split(r"[\W_]+|(?<=[a-z])(?=\d|set$|data$|images$)", name.casefold())
    found = [split for split, names in _SPLITS.items() if any(re.fullmatch(names, word) for word in words)]
    return found[0] if len(found) == 1 else None


def _by_split(folders: _Folders, listing: Listing) -> dict[str, _Folders]:
    """The training images come first. A class may be called `train`, so it takes two splits to make a layout."""
    distinct = set(folders.values())
    for level in (0, 1, 2):
        splits = {name: _split_of(name) for name in {names[level] for names in distinct if len(names) > level}}
        kinds = set(splits.values())
        nested = level == 0 and any(len(names) > 1 and splits[names[0]] == TRAIN for names in distinct)
        if TRAIN in kinds and len(kinds - {None}) > 1 and (nested or None not in kinds):
            break
    else:
        return {"": folders}
    groups: dict[tuple[str, str], _Folders] = defaultdict(dict)
    for path, names in folders.items():
        if len(names) > level and (split := splits[names[level]]):
            rest = names[level + 1 :]
            doubled = rest[:1] == names[level : level + 1]
            groups[split, names[level]][path] = names[:level] + rest[doubled:]
        else:
            listing.passed_over["image(s) outside the splits"].append(path)
    parts: dict[str, _Folders] = {split: {} for split in _SPLITS}
    for (split, _), group in groups.items():
        parts[split] |= group
    return parts


def _choose(folders: set[tuple[str, ...]]) -> tuple[str, str]:
    """The layout, and how to choose the other where that could be meant. Domains have classes in common."""
    below = {(names[0], _folded(names[1])) for names in folders if len(names) > 1}
    if not below:
        return "class", ""
    tops, deep = {names[0] for names in folders}, {top for top, _ in below}
    uses = Counter(name for _, name in below)
    if len(uses) > 1 and max(uses.values()) > 1 and 2 * len(deep) > len(tops):
        return "domain/class", f" If {some(sorted(tops), 3)} are the classes, give --layout class."
    return "class", " Subfolders count as their class. If they are the classes, give --layout domain/class."


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _one_spelling(examples: Sequence[LabelledImage]) -> tuple[list[LabelledImage], list[str]]:
    """`train/Dog` and `valid/dog` are one class. Side by side, `A` and `a` may well be two."""
    spellings: dict[str, dict[str, set[tuple[str, str]]]] = defaultdict(lambda: defaultdict(set))
    for label, *place in dict.fromkeys((x.label, x.domain, x.split) for x in examples):
        spellings[_folded(label)][label].add((place[0], place[1]))
    renamed, warnings = dict[str, str](), []
    for places in spellings.values():
        first, *others = places
        names = " and ".join(map(repr, places))
        if others and sum(map(len, places.values())) > len(set().union(*places.values())):
            warnings.append(f"{names} stand side by side, so they are separate classes. If they are one, merge them.")
        elif others:
            warnings.append(f"{names} are taken for one class, {first!r}.")
            renamed |= dict.fromkeys(others, first)
    return [replace(x, label=renamed[x.label]) if x.label in renamed else x for x in examples], warnings


def _trained_classes(examples: Sequence[LabelledImage], listing: Listing) -> list[LabelledImage]:
    """Kaggle's `test/unknown` is no class."""
    classes = {x.label for x in examples if x.split in ("", TRAIN)}
    listing.passed_over["image(s) of no training class"] = [x.path for x in examples if x.label not in classes]
    return [x for x in examples if x.label in classes]


def _empty_classes(listing: Listing, examples: Sequence[LabelledImage]) -> list[str]:
    classes = {_folded(x.label) for x in examples}
    homes = {x.parent for x in {example.path.parent for example in examples} if _folded(x.name) in classes}
    empty = sorted(x for x in listing.empty if x.parent in homes and _folded(x.name) not in classes)
    return [f"{folder} has no images, so {folder.name!r} is not a class." for folder in empty]


def _counts(examples: Sequence[LabelledImage]) -> str:
    def counted(title: str, names: Iterable[str]) -> str:
        counts = Counter(filter(None, names))
        return f"; {len(counts)} {title} {some((f'{x} ({n})' for x, n in counts.items()), 50)}" if counts else ""

    return (
        f"{len(examples)} images"
        + counted("class(es):", (x.label for x in examples))
        + counted("domain(s):", (x.domain for x in examples))
        + counted("given split(s):", (x.split for x in examples))
    )
