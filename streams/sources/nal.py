"""The units that a packet of H.264 or H.265 is made of."""

_START = b"\0\0\1"


class Units:
    """A raw stream or RTSP puts a start code before each. MP4 and Matroska put its length there."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._hevc = codec == "hevc"
        record, place = extradata or b"", 21 if self._hevc else 4
        self._digits = (
            record[place] % 4 + 1 if record[place:] and not record.startswith((_START, b"\0" + _START)) else 0
        )

    def split(self, data: bytes) -> list[bytes]:
        if not self._digits:
            return [unit for part in data.split(_START)[1:] if (unit := part.rstrip(b"\0"))]
        units, end = [], 0
        while (start := end + self._digits) < len(data):
            end = start + int.from_bytes(data[end:start], "big")
            units.append(data[start:end])
        return list(filter(None, units))

    def join(self, units: list[bytes]) -> bytes:
        return b"".join((len(x).to_bytes(self._digits, "big") if self._digits else _START) + x for x in units)

    def is_slice(self, unit: bytes) -> bool:
        """Whether it holds a part of a picture."""
        return unit[0] >> 1 < 32 if self._hevc else 1 <= unit[0] % 32 <= 5

    def is_key(self, unit: bytes) -> bool:
        """Whether it is a slice of a keyframe."""
        return 16 <= unit[0] >> 1 <= 21 if self._hevc else unit[0] % 32 == 5

    def is_leading(self, unit: bytes) -> bool:
        """Whether it is one of H.265's that may need frames from before the last keyframe."""
        return self._hevc and unit[0] >> 1 in (8, 9)

    def is_remark(self, unit: bytes) -> bool:
        """Whether it is one of H.265's that no picture depends on: filler, SEI, or the camera maker's own."""
        return self._hevc and unit[0] >> 1 >= 38
