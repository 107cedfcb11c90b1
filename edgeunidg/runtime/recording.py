"""Joining a site's cameras to its history."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from edgeunidg.config import SiteConfig, ValueConfig
from edgeunidg.errors import UserError
from edgeunidg.history.queries import read
from edgeunidg.history.recorder import Recorder
from edgeunidg.history.store import Store
from edgeunidg.runtime.feed import Feed
from edgeunidg.sensing.values import Meter
from edgeunidg.state.site import state_root
from edgeunidg.streams.sources.timing import Timed

log = logging.getLogger(__name__)


def recorders(site: SiteConfig, feeds: Sequence[Feed]) -> list[Recorder]:
    """One for each state folder, with the cameras that know the real time. Their meters resume from it."""
    cameras = site.all_cameras()
    kept: dict[Path, dict[str | None, Mapping[str, ValueConfig]]] = defaultdict(dict)
    for feed in feeds:
        root, dated = state_root(cameras[feed.name]), feed.source.live or isinstance(feed.source, Timed)
        if root and dated and feed.regions and site.history_days:
            kept[root][feed.name] = cameras[feed.name].values
            _resume(feed, root)
    return [Recorder(Store(root, site.history_days), own) for root, own in kept.items()]


def _resume(feed: Feed, root: Path) -> None:
    """A recording goes on from the last reading before it."""
    before = feed.source.start if isinstance(feed.source, Timed) else math.inf
    for name, meter in feed.values.readers.items():
        if not (isinstance(meter, Meter) and meter.rising):
            continue
        try:
            with read(root) as history:
                for series in history.series:
                    if series[:3] == (feed.name or "", name, "meter") and (last := history.last(series, before)):
                        meter.set(float(last.state), min(last.end, before))
        except UserError as error:
            log.warning("%s starts without its last reading. %s", name, error)
