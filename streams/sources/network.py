"""Reading a network camera's video with FFmpeg, in the process of `grabber.py`."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import dropwhile
from typing import Any

import av
from av.container import InputContainer

from edgeunidg.streams.sources.arrivals import Arrival, arrivals, is_segmented
from edgeunidg.streams.sources.decoder import Decoder, Picture
from edgeunidg.streams.sources.stillness import Stillness

Found = dict[str, Any]

_LONGEST_GAP_S = 10.0  # between keyframes that are used alone
_EARLY, _LATE = 0.95, 1.1  # times the expected time, within which a keyframe is on time
_FRESH_S = 0.25  # how long such a keyframe waits to be asked for, and how often there is a sign of life


def frames(
    container: InputContainer, plan: dict[str, Any], *, from_a_file: bool = False
) -> Generator[Found, None, None]:
    stream = container.streams.video[0]
    predicted = stream.codec_context.name in ("h264", "hevc")
    with (
        closing(Decoder(stream, plan["max_pixels"], live=True)) as decoder,
        closing(arrivals(container, from_a_file=from_a_file)) as packets,
    ):
        reader = _Reader(stream, decoder, plan["interval"] if predicted else 0.0, segmented=is_segmented(container))
        # Joining between two keyframes is no loss.
        yield from reader.run(dropwhile(lambda x: predicted and not x.packet.is_keyframe, packets))


class Keyframes:
    """Whether they come often enough to give a picture every so many seconds by themselves."""

    def __init__(self, interval: float) -> None:
        self._interval, self._last, self._gap = interval, -math.inf, math.inf

    def note(self, at: float) -> None:
        self._last, self._gap = at, at - self._last

    def suffice(self, now: float) -> bool:
        if not (self._interval and 0 < self._gap <= _LONGEST_GAP_S and now - self._last <= _LATE * self._gap):
            return False
        return math.ceil(_EARLY * self._interval / self._gap) * self._gap <= _LATE * self._interval


class _Reader:
    """While keyframes suffice, the packets between them are only kept, in case the next one does not come."""

    def __init__(self, stream: av.VideoStream, decoder: Decoder, interval: float, *, segmented: bool) -> None:
        self._decoder, self._keyframes, self._stillness = decoder, Keyframes(interval), Stillness()
        fps = float(stream.average_rate or stream.guessed_rate or 0)
        self._facts = {"fps": fps, "segmented": segmented}
        self._kept: list[Arrival] = []
        self._keyframe_is_out = False  # never, in a stream that is renewed a stripe at a time
        self._dropped = self._undecoded = 0
        self._taken = self._spoke_at = -math.inf

    def run(self, packets: Iterable[Arrival]) -> Iterator[Found]:
        arrival = None
        for arrival in packets:
            if arrival.packet.is_keyframe:
                self._begin_at(arrival)
            self._kept.append(arrival)
            if not (self._keyframe_is_out and self._keyframes.suffice(arrival.at)):
                yield from self._newest(self._decoded(), arrival)
            elif arrival.at - self._spoke_at > _FRESH_S:
                self._spoke_at = arrival.at
                yield {"busy": True}
        if arrival:
            yield from self._newest(self._decoder.finish(), arrival)

    def _begin_at(self, keyframe: Arrival) -> None:
        if self._kept:
            keyframe.lossy |= self._kept[-1].packet.is_corrupt  # MPEG-TS marks the packet before a gap
            self._dropped += len(self._kept) + self._decoder.restart()
            self._kept.clear()
        self._keyframes.note(keyframe.at)
        self._keyframe_is_out = False

    def _decoded(self) -> Iterator[Picture]:
        kept, self._kept = self._kept, []
        for arrival in kept:
            yield from self._decoder.decode(arrival.packet, lossy=arrival.lossy)

    def _newest(self, pictures: Iterable[Picture], arrival: Arrival) -> Iterator[Found]:
        picture, count = None, 0
        for picture in pictures:
            count += 1
            self._keyframe_is_out |= picture.frame.key_frame
        if picture:
            self._taken = max(self._taken, arrival.taken(picture.time))
            alone = self._keyframe_is_out and self._keyframes.suffice(arrival.at)
            yield {
                **self._facts,
                "damaged": picture.damaged,
                "keyframe": picture.keyframe,
                "taken": self._taken,
                "dropped": self._dropped + count - 1,
                "lasts": _FRESH_S if alone else math.inf,
                "repeats": partial(self._stillness.repeats, picture),
                "rgb": partial(self._decoder.rgb, picture),
            }
            self._dropped = 0
        if self._decoder.undecoded > self._undecoded:
            yield {"undecoded": self._decoder.undecoded - self._undecoded}
            self._undecoded = self._decoder.undecoded
