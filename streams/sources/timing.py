"""Real times for the frames of a recording or a folder."""

import math
import re
import time
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from edgeunidg.config import CameraConfig
from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import open_image
from edgeunidg.streams.sources.source import Prepare, Sample, Source
from edgeunidg.times import parse_time

_EXIF, _TAKEN, _ZONE, _FRACTION = 0x8769, 0x9003, 0x9011, 0x9291
_STAMP = re.compile(r"((?:19|20)\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)")
_CURE = "Give --start-time a time, as in '2025-03-30 08:00'"


class Timed(Source):
    """Another source's frames, with Unix times."""

    def __init__(self, source: Source, start: str, interval: float | None) -> None:
        self._source, self._interval, self._times = source, interval, list[float]()
        self.name, self.length, self.fps = source.name, source.length, source.fps
        self.paths, self.files, self.scale = source.paths, source.files, source.scale
        if start != "pictures":
            self.start = parse_time(start, "--start-time", "`pictures`")
            if len(source.paths) > 1 and not interval:
                raise UserError(f"Give --frame-interval too: the seconds between the pictures of {source.name}.")
        elif source.paths:
            self._times = _times_of(source.paths[:1] if interval else source.paths)
            self.start = next(filter(math.isfinite, self._times), 0.0)
        else:
            self.start = _created(source.files[0])
        if self.start > time.time() + 86400:  # a camera may be in another time zone
            raise UserError(f"{source.name} would start in the future. {_CURE}.")

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        self._source.interval = 0.0 if self._interval else self.interval
        with closing(self._source.read(resize)) as samples:
            for sample in samples:
                frame, self.skipped = sample.frame, self._source.skipped
                if self._interval:
                    when = self.start + frame.index * self._interval
                else:
                    when = self._times[frame.index] if self._times else self.start + frame.time
                yield replace(sample, frame=replace(frame, time=when))
                del sample, frame
        self.skipped = self._source.skipped

    def close(self) -> None:
        self._source.close()


def timed(source: Source, camera: CameraConfig) -> Source:
    """The source itself, unless the settings give it a real time."""
    if camera.start_time is None:
        if camera.frame_interval:
            raise UserError("--frame-interval counts from the first frame's time. Give --start-time too.")
        return source
    if source.live:
        raise UserError(f"--start-time is for a recording or a folder, and {source.name} has its own times.")
    return Timed(source, camera.start_time, camera.frame_interval)


def _times_of(paths: Sequence[Path]) -> list[float]:
    """A picture that cannot be opened gives no frame, and its time is not a number."""
    times, latest = [], -math.inf
    for path in paths:
        try:
            taken = _taken(path)
        except (OSError, ValueError, SyntaxError):
            times.append(math.nan)
            continue
        if taken is None:
            raise UserError(f"{path} has no time in its EXIF data or its name. {_CURE}, and --frame-interval.")
        # When the clocks go back, an hour comes twice.
        when = next((x for fold in (0, 1) if (x := taken.replace(fold=fold).timestamp()) >= latest), None)
        if when is None:
            raise UserError(f"{path} was taken before the picture ahead of it. List them in order in a .txt file.")
        times.append(latest := when)
    return times


def _taken(path: Path) -> datetime | None:
    with open_image(path) as image:
        exif = image.getexif().get_ifd(_EXIF)
    if not (taken := _stamp(str(exif.get(_TAKEN)))):
        return _stamp(path.stem)
    with suppress(ValueError):
        taken = taken.replace(microsecond=int(str(exif.get(_FRACTION)).strip().ljust(6, "0")[:6]))
    with suppress(ValueError):
        taken = datetime.fromisoformat(f"{taken.isoformat()}{exif.get(_ZONE, '')}")
    return taken


def _stamp(text: str) -> datetime | None:
    """As in 2012-09-12_06_05_16 or IMG_20120912_060516."""
    with suppress(ValueError):
        return datetime.strptime("".join(found.groups()), "%Y%m%d%H%M%S") if (found := _STAMP.search(text)) else None
    return None


def _created(video: Path) -> float:
    import av

    with suppress(av.FFmpegError, OSError, ValueError), av.open(str(video.absolute())) as container:
        if created := _stamp(container.metadata.get("creation_time", "")):
            when = created.replace(tzinfo=timezone.utc).timestamp()
            if when > 0:  # which is what a camera without a clock writes
                return when
    if named := _stamp(video.stem):
        return named.timestamp()
    raise UserError(f"{video} has no creation time, and no time in its name. {_CURE}.")
