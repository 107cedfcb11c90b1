"""Going on from a site's history."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path

from edgeunidg.errors import UserError
from edgeunidg.history.queries import read
from edgeunidg.sensing.values import Meter, Reader
from edgeunidg.streams.sources.source import Source
from edgeunidg.streams.sources.timing import Timed

log = logging.getLogger(__name__)


def resume_meters(camera: str | None, readers: Mapping[str, Reader], source: Source, root: Path) -> None:
    """A recording goes on from the last reading before it."""
    before = source.start if isinstance(source, Timed) else math.inf
    for name, meter in readers.items():
        if not (isinstance(meter, Meter) and meter.rising):
            continue
        try:
            with read(root) as history:
                for series in history.series:
                    if series[:3] == (camera or "", name, "meter") and (last := history.last(series, before)):
                        meter.set(float(last.state), min(last.end, before))
        except UserError as error:
            log.warning("%s starts without its last reading. %s", name, error)
