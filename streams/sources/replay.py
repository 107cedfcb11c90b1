"""A video file in the place of a camera."""

import time
from collections.abc import Generator
from contextlib import closing
from itertools import count

from edgeunidg.streams.sources.losses import Losses
from edgeunidg.streams.sources.source import TICK_S, Item, LiveSource, Prepare, Sample, unchanged
from edgeunidg.streams.sources.video import Video
from edgeunidg.types import Frame

_CATCHING_UP_S = 0.5  # then it plays more slowly, as this machine cannot decode it in time


class Replay(LiveSource):
    """It plays at its own speed, again and again. Frames that are not asked for in time are dropped."""

    def __init__(self, video: Video) -> None:
        self._video, self.name, self.fps, self.files = video, video.name, video.fps, video.files
        self._losses, self.scale = Losses(self.name), video.scale

    def items(self, resize: Prepare) -> Generator[Item, None, None]:
        numbers = count()
        while True:
            with closing(self._video) as video, closing(video.read(unchanged)) as samples:
                start = asked = time.monotonic()
                for frame, damaged, keyframe in ((sample.frame, sample.damaged, sample.keyframe) for sample in samples):
                    if (late := time.monotonic() - start - frame.time) > 1 / video.fps and frame.index:
                        if time.monotonic() - asked < _CATCHING_UP_S:
                            self.dropped += 1
                            continue
                        start += late
                    while (early := start + frame.time - time.monotonic()) > 0:
                        time.sleep(min(early, TICK_S))
                        yield None
                    now = Frame(frame.image, next(numbers), time.time(), self.name)
                    yield Sample(now, resize(frame.image), time.perf_counter(), damaged, keyframe)
                    asked = time.monotonic()
            self.skipped += video.skipped
            self._losses.warn_if_due()
            time.sleep(min(1 / video.fps, TICK_S))
            self._video = Video(self.files[0], self._losses)
            self._video.scale = self.scale

    def close(self) -> None:
        self._losses.warn()
        self._video.close()
