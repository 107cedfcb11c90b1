"""What a sink is told of a camera, before its first scene and after each edit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from edgeunidg.config import CameraConfig, RegionConfig
from edgeunidg.types import Summary

Renames = Sequence[tuple[str, str]]


class Model(NamedTuple):
    """One that is running."""

    name: str
    classes: Callable[[], Sequence[str]]
    renames: Callable[[], Renames]
    """Each time that a class has got a name that no other had, the earliest first."""


@dataclass(frozen=True, eq=False)
class Layout:
    config: CameraConfig
    regions: Mapping[str | None, RegionConfig]
    history: Path | None = None
    """The state folder that keeps its history."""
    trouble: str = ""
    """Why it cannot start."""
    models: Mapping[str | None, Model] = field(default_factory=dict)
    """By region. They and the summary are there only while it runs."""
    summary: Callable[[], Summary] | None = None

    @property
    def running(self) -> bool:
        return self.summary is not None


def ids_of(layout: Layout | None) -> list[str | None]:
    """Of its regions and values."""
    return [*layout.regions, *layout.config.values] if layout else []


def unchanged(before: Layout | None, after: Layout | None) -> set[str | None]:
    """The regions and values of which the last scene is still true."""
    if not (before and after and after.running):
        return set()
    regions = {id for id, x in after.regions.items() if id in before.regions and x.crop == before.regions[id].crop}
    earlier = {id: value.model_dump() for id, value in before.config.values.items()}
    return regions | {id for id, value in after.config.values.items() if value.model_dump() == earlier.get(id)}
