"""Frames from a video file."""

import logging
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path

import av
import av.logging
import numpy as np

from edgeunidg.errors import UserError
from edgeunidg.pictures.decoding import MAX_PIXELS, has_room_for
from edgeunidg.streams.sources.decoder import ANY_METADATA, Decoder, Picture
from edgeunidg.streams.sources.losses import Losses
from edgeunidg.streams.sources.pacing import Pace
from edgeunidg.streams.sources.source import Prepare, Sample, Source, plausible_rate, read_ahead
from edgeunidg.types import NO_PICTURE, Frame, Pixels

log = logging.getLogger(__name__)

_RAW = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe")  # FFmpeg's names
_DEEP_GREYS = ("gray16le", "gray16be", "grayf32le", "grayf32be")


class Video(Source):
    fps: float

    def __init__(self, path: Path, losses: Losses | None = None) -> None:
        """With `losses`, they are counted there, and warning of them is left to the caller."""
        self.name, self.files = str(path), [path]
        self._losses, self._warns = losses or Losses(self.name), losses is None
        try:
            self._container = _open(path)
        except (av.FFmpegError, OSError) as error:
            if isinstance(error, MemoryError):
                raise
            raise self._refusal("it is empty, damaged, unreadable or not a video. Check that it plays") from error
        try:
            self._start()
        except BaseException:
            self._container.close()
            raise

    def _start(self) -> None:
        if not self._container.streams.video:
            raise self._refusal("it has no video track. Give a video or images")
        stream = self._container.streams.video[0]
        if not (codec := stream.codec_context):
            raise self._undecodable(_tag(self.files[0]))
        self._pixels = codec.width * codec.height
        if self._pixels > MAX_PIXELS:
            size = f"{codec.width} x {codec.height}"
            raise UserError(f"{self.name} is {size}, over {MAX_PIXELS // 10**6} megapixels. Scale it down.")
        self._raw = self._container.format.name in _RAW  # then only the codec's own headers know the rate
        rate = codec.framerate if self._raw else stream.average_rate or stream.guessed_rate
        self.fps = plausible_rate(float(rate or 25))
        self._decoder = Decoder(stream, MAX_PIXELS)
        self._pictures = self._decoded(stream)
        self._first = next(self._pictures, None)
        if self._first is None:
            self._check_room()
            raise self._undecodable(codec.codec.canonical_name)
        if self._raw and not rate:
            log.warning("%s does not say its frame rate, so its times assume 25 a second.", self.name)
        claimed = stream.frames or round((self._container.duration or 0) / av.time_base * self.fps)
        self.length = claimed if 0 < claimed < 1e9 and not self._raw else None
        self._origin = float((stream.start_time or 0) * (stream.time_base or 0))
        self._time = -1 / self.fps

    def _decoded(self, stream: av.VideoStream) -> Generator[Picture, None, None]:
        with closing(self._decoder):
            for packet in self._packets(stream):
                yield from self._decoder.decode(packet)
            yield from self._decoder.finish()

    def _packets(self, stream: av.VideoStream) -> Iterator[av.Packet]:
        try:
            yield from (packet for packet in self._container.demux(stream) if packet.size)
        except MemoryError:
            raise
        except av.FFmpegError as error:
            log.warning("%s cannot be read to its end: %s.", self.name, error.strerror)

    def read(self, resize: Prepare) -> Generator[Sample, None, None]:
        pace = Pace(self.interval)
        tasks = ((3 * self._pixels, partial(self._next, index, pace, resize)) for index in count())
        frames, end = 0, 0.0
        try:
            with closing(read_ahead(tasks, threads=1)) as samples:
                while sample := next(samples):
                    frames, end = frames + 1, sample.frame.time
                    self._losses.add(damaged=sample.damaged)
                    if sample.pixels is not NO_PICTURE:
                        yield sample
                    del sample
        finally:
            self.skipped = self._decoder.undecoded
            self._losses.add(undecoded=self.skipped)
            if self._warns:
                self._losses.warn()
        if self.skipped:
            self._check_room()
        # The count is often an estimate from the duration, so both must fall short.
        if self.length and max(frames + self.skipped, end * self.fps + 1) < self.length - 2:
            log.warning("%s ended after %d of about %d frames: it may be cut short.", self.name, frames, self.length)

    def _next(self, index: int, pace: Pace, resize: Prepare) -> Sample | None:
        """One that will not be used has no picture."""
        picture, self._first = self._first or next(self._pictures, None), None
        if picture is None:
            return None
        if self._raw or picture.time is None:
            stamp = (index + self._decoder.undecoded) / self.fps
        else:
            stamp = picture.time - self._origin
        self._time = stamp if stamp > self._time else self._time + 1 / self.fps
        if not pace.admits(self._time):
            return Sample(Frame(NO_PICTURE, index, self._time, self.name), NO_PICTURE, damaged=picture.damaged)
        image = self._rgb(picture)
        frame = Frame(image, index, self._time, self.name)
        return Sample(frame, resize(image), damaged=picture.damaged, keyframe=picture.keyframe)

    def _rgb(self, picture: Picture) -> Pixels:
        if picture.frame.format.name not in _DEEP_GREYS:
            return self._decoder.rgb(picture)
        values = np.rot90(picture.frame.to_ndarray(), round(picture.frame.rotation / 90))
        return np.dstack([self.scale(values, self.name)] * 3)

    def _check_room(self) -> None:
        if not has_room_for(self._pixels):
            raise MemoryError(f"there is no room to decode {self.name}")

    def _undecodable(self, codec: str) -> UserError:
        return self._refusal(
            f"its codec is {codec}, which FFmpeg lacks, or it is damaged. If it plays, convert it to H.264"
        )

    def _refusal(self, reason: str) -> UserError:
        return UserError(f"No frame of {self.name} can be decoded: {reason}.")

    def close(self) -> None:
        self._pictures.close()
        self._container.close()


def _open(path: Path) -> av.container.InputContainer:
    # Absolute, or FFmpeg would take the start of "12:30.mp4" for a protocol.
    return av.open(str(path.absolute()), **ANY_METADATA)


def _tag(path: Path) -> str:
    """What the file calls a codec that FFmpeg does not know. Only its log says."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.WARNING)
    with av.logging.Capture() as messages, suppress(av.FFmpegError):
        _open(path).close()
    av.logging.set_level(level)
    return tag[1] if (tag := re.search(r"Video: none \((.+?) /", str(messages))) else "unknown"
