"""Frames from a video file."""

import logging
import re
from collections.abc import Generator
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path

from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import MAX_PIXELS, has_room_for
from edgeunidg.streams.opencv import opencv, plausible_rate
from edgeunidg.streams.sources.source import Prepare, Sample, Source, read_ahead
from edgeunidg.types import Frame

log = logging.getLogger(__name__)

_RAW = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe")  # FFmpeg's names
_DECODING_PIXELS = 40_000_000  # each of the decoder's threads holds a frame


class Video(Source):
    fps: float

    def __init__(self, path: Path) -> None:
        self._cv2 = cv2 = opencv()
        self.name, self.files = str(path), [path]
        # Absolute, or FFmpeg would take the start of "12:30.mp4" for a protocol.
        self._capture = cv2.VideoCapture(str(path.absolute()))
        width, height = (int(self._capture.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if width * height > MAX_PIXELS:
            self.close()
            raise UserError(f"{path} is {width} x {height}, over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
        self._pixels = width * height
        if self._pixels * self._capture.get(cv2.CAP_PROP_N_THREADS) > _DECODING_PIXELS:
            threads = max(1, _DECODING_PIXELS // self._pixels)
            self._capture.open(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, threads])
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        if not self._capture.grab():
            self._check_room()
            self.close()
            raise UserError(f"No frame of {path} can be decoded: {_why_not(path)}.")
        self.fps = plausible_rate(self._capture.get(cv2.CAP_PROP_FPS))
        claimed = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.length = int(claimed) if 0 < claimed < 1e9 else None
        self._raw_rate = None if self.length else _raw_rate(path)
        self.fps = plausible_rate(self._raw_rate or self.fps)
        self._time = -1 / self.fps

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        tasks = ((3 * self._pixels, partial(self._next, index, resize)) for index in count())
        with closing(read_ahead(tasks, threads=1)) as samples:
            frames, end = 0, 0.0
            while sample := next(samples):
                frames, end = frames + 1, sample.frame.time
                yield sample
                del sample
        # The count is often an estimate from the duration, so both must fall short.
        if self.length is None:
            self._check_room()
        elif max(frames, end * self.fps + 1) < self.length - 2:
            self._check_room()
            log.warning("%s ended after %d of about %d frames: it may be cut short.", self.name, frames, self.length)

    def _next(self, index: int, resize: Prepare) -> Sample | None:
        ok, bgr = self._capture.read() if index else self._capture.retrieve()
        if not ok:
            return None
        stamp = index / self.fps if self._raw_rate else self._capture.get(self._cv2.CAP_PROP_POS_MSEC) / 1000
        self._time = stamp if stamp > self._time else self._time + 1 / self.fps
        image = self._cv2.cvtColor(bgr, self._cv2.COLOR_BGR2RGB, dst=bgr)
        return Sample(Frame(image, index, self._time, self.name), resize(image))

    def _check_room(self) -> None:
        """OpenCV reports a frame that does not fit in memory as the end of the video."""
        if not has_room_for(self._pixels):
            raise MemoryError(f"there is no room to decode {self.name}")

    def close(self) -> None:
        self._capture.release()


def _raw_rate(path: Path) -> float | None:
    """That of a stream with no container, from its own headers. OpenCV takes any such for 25 frames a second."""
    import av

    with suppress(av.FFmpegError, OSError, IndexError), av.open(str(path.absolute())) as container:
        if container.format.name in _RAW:
            if rate := container.streams.video[0].codec_context.framerate:
                return float(rate)
            log.warning("%s does not say its frame rate, so its times assume 25 a second.", path)
    return None


def _why_not(path: Path) -> str:
    """OpenCV does not say."""
    import av
    import av.logging

    level = av.logging.get_level()
    av.logging.set_level(av.logging.WARNING)
    try:
        with av.logging.Capture() as messages, av.open(str(path.absolute())) as container:
            if not container.streams.video:
                return "it has no video track. Give a video or images"
            codec = container.streams.video[0].codec_context
            tag = re.search(r"Video: none \((.+?) /", str(messages))
            name = codec.codec.canonical_name if codec else tag[1] if tag else "unknown"
    except (av.FFmpegError, OSError, ValueError):
        return "it is empty, damaged, unreadable or not a video. Check that it plays"
    finally:
        av.logging.set_level(level)
    return f"its codec is {name}, which this OpenCV lacks, or it is damaged. If it plays, convert it to H.264"
