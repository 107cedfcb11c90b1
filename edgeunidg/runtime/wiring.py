"""Putting a feed together from its settings."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from edgeunidg.config import PredictorConfig, RegionConfig, SourceConfig, ValueConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.feed import Feed, Region
from edgeunidg.runtime.loaders.base import Loader
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.runtime.values import Values
from edgeunidg.sensing.history import History
from edgeunidg.sensing.view import View
from edgeunidg.state.view import ViewFile
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.streams.sources.source import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Group:
    """The regions of a camera that share a predictor."""

    loader: Loader
    config: PredictorConfig
    regions: Mapping[str | None, RegionConfig]


def open_feed(
    name: str | None,
    source: Source,
    config: SourceConfig,
    groups: Sequence[Group],
    *,
    compare: bool,
    view_file: ViewFile | None = None,
    values: Mapping[str, ValueConfig] | None = None,
) -> Feed:
    regions = []
    with ExitStack() as stack:
        for group in groups:
            loader = group.loader
            for key in ("ask", "remote_teaching", "retrain_after", "teacher"):
                if getattr(group.config, key) and not group.config.state:
                    raise UserError(f"--{key.replace('_', '-')} needs a folder for the examples. Give --state too.")
            crops = {key: Crop(own.crop, key and f"{name}/{key}") for key, own in group.regions.items()}
            immediate = source.immediate and not loader.needs_batch
            shown = {key or "": str(crop) for key, crop in crops.items()}
            runner = ModelRunner(
                loader, group.config, shown, immediate=immediate, background=source.live, compare=compare
            )
            stack.enter_context(closing(runner))
            regions += [
                Region(key, crops[key], runner, History(own, own.min_confidence)) for key, own in group.regions.items()
            ]
            if loader.needs_batch and source.fps is not None:
                log.warning(
                    "%s assumes shuffled input, and on a camera or video can score far below the frozen model. "
                    "unidg-live is made for these.",
                    group.config.method,
                )
        frozen = any(group.config.freeze for group in groups)
        view = View([region.crop for region in regions], view_file, align=config.align, frozen=frozen)
        joined = Values(name, values or {}, {region.name: region.runner for region in regions})
        stack.pop_all()
    return Feed(name, source, regions, view, joined, config)
