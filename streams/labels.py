"""True labels, matched to frames, regions and classes. Only the scorer sees them."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgeunidg.config import CameraConfig
from edgeunidg.data.classes import ClassNames
from edgeunidg.errors import UserError, some, suggest
from edgeunidg.streams.label_files import Label, read_rows
from edgeunidg.streams.sources.source import Source
from edgeunidg.types import Place

log = logging.getLogger(__name__)

Regions = Mapping[str | None, Sequence[str]]
"""A camera's regions, each with its model's classes."""


def read_labels(path: Path, source: Source, classes: Sequence[str]) -> dict[int, str]:
    """The class of each labelled frame, by the frame's index."""
    return read_region_labels(path, source, {None: classes})[None]


def read_region_labels(path: Path, source: Source, regions: Regions) -> dict[str | None, dict[int, str]]:
    return _read(path, source, None, {None: regions})


def read_site_labels(
    cameras: Mapping[str | None, CameraConfig], sources: Mapping[str | None, Source], site: Mapping[str | None, Regions]
) -> dict[Place, dict[int, str]]:
    """The same for each camera and region. Several cameras may share a file."""
    truth: dict[Place, dict[int, str]] = {}
    for name, camera in cameras.items():
        if camera.labels:
            sharing = {other: site[other] for other, config in cameras.items() if config.labels == camera.labels}
            truth |= {(name, key): x for key, x in _read(camera.labels, sources[name], name, sharing).items()}
    return truth


def _read(
    path: Path, source: Source, camera: str | None, sharing: Mapping[str | None, Regions]
) -> dict[str | None, dict[int, str]]:
    regions, places = sharing[camera], _Places(sharing)
    names = {region: ClassNames(classes) for region, classes in regions.items()}
    labels: dict[str | None, dict[int, str]] = {region: {} for region in regions}
    strays = []
    for row in read_rows(path, source):
        meant = places.of(row)
        if not meant:
            strays.append(row)
        for region in (region for name, region in meant if name == camera):
            classes, found = regions[region], names[region].find(row.text)
            if found is None:
                raise UserError(
                    f"{row.place}: {row.text!r} is not a class of the model ({some(classes)})."
                    + (suggest(row.text, classes) or " Use those names.")
                )
            for frame in row.frames:
                if (earlier := labels[region].setdefault(frame, classes[found])) != classes[found]:
                    raise UserError(f"{row.place}: frame {frame} is already labelled {earlier!r}. Keep one label.")
    if strays and camera == next(iter(sharing)):
        name = "/".join(filter(None, (strays[0].camera, strays[0].region)))
        log.warning("%d label(s) are for no region of this site, such as %r at %s.", len(strays), name, strays[0].place)
    if not any(labels.values()) and len(sharing) == 1:
        raise UserError(
            f"{path} labels no frame of this source. Give a CSV with the columns frame,label or path,label, "
            "or the folder that holds the images' class folders."
        )
    return labels


class _Places:
    """Finds the camera and region that a row names. What has no name answers to any."""

    def __init__(self, sharing: Mapping[str | None, Regions]) -> None:
        self._all = [(camera, region) for camera, regions in sharing.items() for region in regions]
        self._names = [list(dict.fromkeys(filter(None, names))) for names in zip(*self._all, strict=True)]
        self._finders = list(map(ClassNames, self._names))
        self._known: dict[tuple[str, str], list[Place]] = {}

    def of(self, row: Label) -> list[Place]:
        if (key := (row.camera, row.region)) not in self._known:
            found = self._all
            for side, text in enumerate(key):
                index = self._finders[side].find(text)
                meant = (None, None if index is None else self._names[side][index])
                found = [place for place in found if not text or place[side] in meant]
            found = [place for place in found if row.region and place[1]] or found
            if len(found) > 1:
                column = "region" if len({camera for camera, _ in found}) == 1 or not row.region else "camera"
                column = column if any(region for _, region in found) else "camera"
                raise UserError(f"{row.place}: this label could be for several {column}s. Give it a `{column}` column.")
            self._known[key] = found
        return self._known[key]
