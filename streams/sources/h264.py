"""Finding where an H.264 frame is missing that later ones need. FFmpeg puts an older one in its place without a word.

Each slice's header counts the reference frames so far, in `frame_num`. The fields are those of H.264, section 7.3.
"""

from contextlib import suppress
from dataclasses import dataclass

from edgeunidg.streams.sources.nal import Bits

_SLICE, _IDR, _SPS, _PPS = 1, 5, 7, 8
_P, _B = 0, 1
_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_SLICE_HEADER_BYTES = 48  # enough for what is read of it


@dataclass(frozen=True)
class _Layout:
    """What a sequence parameter set says of the slices' headers."""

    plane_bits: int
    number_bits: int
    order_bits: int
    order_delta: bool
    gaps_allowed: bool
    fields: bool


class FrameNumbers:
    def __init__(self) -> None:
        self._layouts: dict[int, _Layout] = {}
        self._picture_sets: dict[int, tuple[int, int]] = {}
        self._last: int | None = None  # the last reference frame's number
        self._bridged = False  # whether there has been a harmless gap since the last keyframe

    def restart(self) -> None:
        """The frames before the next are left out on purpose."""
        self._last = None

    def gap_before(self, units: list[bytes]) -> bool:
        """Whether a frame is missing just before these. Give it all units, in the order of decoding."""
        found = False
        for unit in units:
            kind = unit[0] % 32
            with suppress(ValueError, KeyError):  # FFmpeg cannot decode such a unit either, which is counted
                if kind == _SPS:
                    bits = Bits(unit[1:])
                    profile, number = bits.take(24) >> 16, bits.golomb()
                    self._layouts[number % 32] = _layout(bits, profile)
                elif kind == _PPS:
                    bits = Bits(unit[1:])
                    number, sequence, has_bottom_order = bits.golomb(), bits.golomb(), bits.take(2) % 2
                    self._picture_sets[number % 256] = sequence, has_bottom_order
                elif kind in (_SLICE, _IDR):
                    found |= self._skips(unit)
        return found

    def _skips(self, unit: bytes) -> bool:
        bits = Bits(unit[1:_SLICE_HEADER_BYTES])
        if bits.golomb():  # it is not the picture's first slice
            return False
        kind = bits.golomb() % 5
        sequence, has_bottom_order = self._picture_sets[bits.golomb()]
        layout = self._layouts[sequence]
        bits.take(layout.plane_bits)
        number, field = bits.take(layout.number_bits), bits.take(layout.fields)
        last, self._last = self._last, number if unit[0] >> 5 else number - 1
        if last is None or unit[0] % 32 == _IDR:
            self._bridged = False
            return False
        missing = 0 if field and number == last else (number - last - 1) % 2**layout.number_bits
        if missing and layout.gaps_allowed and kind == _P and not field:
            # Many cameras allow gaps and mean none. One that is meant has a frame after it that reaches across.
            if layout.order_bits or layout.order_delta:
                bits.take(layout.order_bits)
                bits.skip_golombs(layout.order_delta + has_bottom_order)
            self._bridged = _reaches_across(bits, missing)
            return not self._bridged
        return missing > 0 or (self._bridged and kind == _B)  # FFmpeg predicts those from what it puts in a gap


def _reaches_across(bits: Bits, missing: int) -> bool:
    """Whether a P slice names an older frame than the missing ones as its first reference."""
    bits.skip_golombs(bits.take())  # the number of references
    if not bits.take():  # they are in the usual order, the newest first
        return False
    how, distance = bits.golomb(), bits.golomb() + 1
    return how == 2 or (how == 0 and distance > missing)  # 2 names a long-term reference


def _layout(bits: Bits, profile: int) -> _Layout:
    plane_bits = 0
    if profile in _HIGH_PROFILES:
        full_chroma = bits.golomb() == 3
        plane_bits = 2 * bits.take(full_chroma)
        bits.skip_golombs(2)  # the bit depths
        for index in range((12 if full_chroma else 8) if bits.take(2) % 2 else 0):
            if bits.take():
                _skip_scaling_list(bits, 16 if index < 6 else 64)
    number_bits, order_type = bits.golomb() + 4, bits.golomb()
    if number_bits > 16:
        raise ValueError("log2_max_frame_num is out of range")
    order_bits, order_delta = bits.golomb() + 4 if order_type == 0 else 0, False
    if order_type == 1:
        order_delta = not bits.take()
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    bits.skip_golombs(1)  # the number of reference frames
    gaps_allowed = bool(bits.take())
    bits.skip_golombs(2)  # the size
    return _Layout(plane_bits, number_bits, order_bits, order_delta, gaps_allowed, fields=not bits.take())


def _skip_scaling_list(bits: Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        code = bits.golomb()
        scale += (code + 1) // 2 if code % 2 else -code // 2
        if scale % 256 == 0:
            return
