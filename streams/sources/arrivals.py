"""A network stream's packets as they come, and when their pictures were taken. Times are by `time.monotonic`."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import av
import av.logging
from av.container import InputContainer

_HURRY = 1.001  # so that a camera's fast clock cannot build up a lag
_STEP_BACK_S, _STEP_AHEAD_S = 1.0, 10.0  # beyond these, a stream's clock has been set anew
_LONGEST_STEP_S = 2.0  # a longer gap in a recording is not waited out
_WAITS, _SHORTEST_WAIT_S = 3, 0.005
_AHEAD, _SEGMENTS_AHEAD = 64, 1024  # packets


class Clock:
    """Puts a stream's own times on ours. The packet that came soonest is taken to have come at once.

    So a picture that was held up in a buffer or on the way keeps its true time. Only the last few packets that had to
    be waited for count, with those that came behind them, as a camera's clock may run at any speed.
    """

    def __init__(self) -> None:
        self._offsets: deque[float] = deque(maxlen=_WAITS)

    def note(self, stamp: float, arrived: float, *, waited: bool) -> None:
        if waited or not self._offsets:
            self._offsets.append(arrived - stamp)
        else:
            self._offsets[-1] = min(self._offsets[-1], arrived - stamp)

    def ours(self, stamp: float) -> float:
        return stamp + min(self._offsets.copy())  # another thread may be noting one


@dataclass
class Arrival:
    packet: av.Packet
    lossy: bool
    """Whether RTP has lost a part of it, or before it."""
    at: float
    clock: Clock | None

    def taken(self, stamp: float | None) -> float:
        """When the picture with that time on the stream's own clock was, if it is decoded with this packet."""
        return self.at if stamp is None or not self.clock else min(self.at, self.clock.ours(stamp))


def is_segmented(container: InputContainer) -> bool:
    return container.format.name == "hls"


def arrivals(container: InputContainer, *, from_a_file: bool) -> Generator[Arrival, None, None]:
    """They are read ahead, so that slow decoding changes no packet's time.

    HLS comes several seconds at a time, and a recording all at once. Their packets arrive here at their own pace.
    """
    segmented = is_segmented(container)
    recorded = bool(container.duration) if segmented else from_a_file
    timed, reader = _timed(container, paced=segmented or recorded, live=not recorded), ThreadPoolExecutor(1)
    ahead = deque(reader.submit(next, timed, None) for _ in range(_SEGMENTS_AHEAD if segmented else _AHEAD))
    try:
        while arrival := ahead.popleft().result():
            ahead.append(reader.submit(next, timed, None))
            time.sleep(max(0.0, arrival.at - time.monotonic()))
            yield arrival
    finally:
        reader.shutdown(cancel_futures=True)


def _timed(container: InputContainer, *, paced: bool, live: bool) -> Iterator[Arrival]:
    stream = container.streams.video[0]
    tick, frame_s = float(stream.time_base or 0), 1 / float(stream.guessed_rate or 25)
    raw = container.format.name in ("h264", "hevc")  # its times are made up
    clock, latest = Clock(), None
    due = asked = time.monotonic()
    for packet, lossy in _with_gaps(container.demux(stream)):
        now, stamp = time.monotonic(), None if raw or packet.pts is None else packet.pts * tick
        step = frame_s if stamp is None or latest is None else stamp - latest
        if not -_STEP_BACK_S < step < _STEP_AHEAD_S:
            clock, latest, step = Clock(), None, frame_s
        if stamp is not None:
            latest = stamp if latest is None else max(latest, stamp)
            clock.note(latest, now, waited=now - asked > max(step / 2, _SHORTEST_WAIT_S))
        due = max(now, due + step / _HURRY if paced and 0 < step < _LONGEST_STEP_S else due)
        yield Arrival(packet, lossy, due, clock if live and latest is not None else None)
        asked = time.monotonic()


def _with_gaps(packets: Iterator[av.Packet]) -> Iterator[tuple[av.Packet, bool]]:
    """Each packet that holds anything, and whether RTP has lost any since the last."""
    while True:
        with av.logging.Capture() as messages:
            packet = next((packet for packet in packets if packet.size), None)
        if packet is None:
            return
        yield packet, "RTP: missed" in str(messages)
