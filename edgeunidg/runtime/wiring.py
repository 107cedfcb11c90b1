"""Putting a feed together from its settings."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

from edgeunidg.config import PredictorConfig, RegionConfig, SourceConfig, ValueConfig
from edgeunidg.errors import UserError, some
from edgeunidg.pictures.levels import Levels
from edgeunidg.runtime.feed import Feed, Region, Wiring
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.runtime.values import Values
from edgeunidg.sensing.history import History
from edgeunidg.sensing.view import View
from edgeunidg.state.format import Crops
from edgeunidg.state.turn import follow_turn
from edgeunidg.state.view import ViewFile
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.streams.sources.source import Source

log = logging.getLogger(__name__)

Regions = Mapping[str | None, RegionConfig]


@dataclass(frozen=True)
class Group:
    """The regions of a camera that share a predictor."""

    loader: Loader
    config: PredictorConfig
    regions: Regions


def open_feed(
    name: str | None,
    source: Source,
    config: SourceConfig,
    groups: Sequence[Group],
    *,
    compare: bool,
    view_file: ViewFile | None = None,
) -> Feed:
    with ExitStack() as stack:
        runners = {
            stack.enter_context(closing(open_runner(source, x, config.turn, compare=compare))): x for x in groups
        }
        wiring = wire(name, config, {runner: group.regions for runner, group in runners.items()}, view_file, {})
        stack.pop_all()
    return Feed(name, source, wiring, config)


def open_runner(source: Source, group: Group, turn: int, *, compare: bool) -> ModelRunner:
    loader, config = group.loader, group.config
    for key in ("ask", "remote_teaching", "retrain_after", "teacher"):
        if getattr(config, key) and not config.state:
            raise UserError(f"--{key.replace('_', '-')} needs a folder for the examples. Give --state too.")
    if config.state:
        follow_turn(config.state, turn)
    if loader.needs_batch and source.fps is not None:
        log.warning(
            "%s assumes shuffled input, and on a camera or video can score far below the frozen model. "
            "unidg-live is made for these.",
            config.method,
        )
    immediate, crops = source.immediate and not loader.needs_batch, crops_of(group.regions)
    return ModelRunner(loader, config, crops, immediate=immediate, background=source.live, compare=compare)


def crops_of(regions: Regions) -> Crops:
    return {id or "": str(Crop(region.crop)) for id, region in regions.items()}


def wire(
    camera: str | None,
    config: SourceConfig,
    groups: Mapping[ModelRunner, Regions],
    view_file: ViewFile | None,
    values: Mapping[str, ValueConfig],
    earlier: Wiring | None = None,
) -> Wiring:
    """Each region, value and view whose settings are the same as `earlier` goes on with what it remembers."""
    kept = earlier.parts if earlier else {}
    parts: dict[object, Any] = {}
    regions = []
    for runner, own in groups.items():
        for id, x in own.items():
            key = id, runner, x.crop, x.smooth, x.hold, x.max_error, x.min_confidence
            crop = Crop(x.crop, id and f"{camera}/{id}")
            parts[key] = region = kept.get(key) or Region(id, crop, runner, History(x, x.min_confidence))
            regions.append(region)
    if earlier:
        earlier.values.save()
    joined = Values(camera, values, {region.name: region.runner for region in regions})
    holds = frozenset(runner.config.hold for runner in groups)
    for id, value in values.items():
        same = id, holds, *value.model_dump().values()
        if same in kept:
            joined.readers[id] = kept[same]
        parts[same] = joined.readers[id]
    crops, frozen = [region.crop for region in regions], any(runner.config.freeze for runner in groups)
    seen = tuple(map(str, crops)), view_file and view_file.path, config.align, frozen
    if earlier and seen not in kept:
        earlier.view.close()  # which saves it for the next
    parts[seen] = view = kept.get(seen) or View(crops, view_file, align=config.align, frozen=frozen)
    return Wiring(regions, view, joined, parts, _levels(groups) or config.levels)


def _levels(runners: Iterable[ModelRunner]) -> Levels | None:
    """A frame is brought to 8 bits once, for all the models of its camera."""
    found = list(dict.fromkeys(runner.backend.resize.levels for runner in runners))
    if len(found) > 1:
        named = some("{:g},{:g}".format(*levels) if levels else "none" for levels in found)
        raise UserError(
            f"The models of one camera have different levels for pictures of more than 8 bits: {named}. Train them "
            "with the same --levels, or set `levels` for the camera."
        )
    return next(iter(found), None)
