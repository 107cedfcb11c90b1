"""The units that a packet of H.264 or H.265 is made of."""

import av

START = b"\0\0\1"


class Units:
    """A raw stream or RTSP puts a start code before each. MP4 and Matroska put its length there."""

    def __init__(self, codec: str, extradata: bytes | None) -> None:
        self._hevc, self._digits = codec == "hevc", 0
        self._unread = extradata or b""

    def split(self, packet: av.Packet) -> list[bytes]:
        """The parameter sets that the container holds come before those of the first packet that they apply to."""
        record = bytes(packet.get_sidedata("new_extradata")) if packet.has_sidedata("new_extradata") else self._unread
        self._unread = b""
        units = self._parameter_sets(record) if record else []
        data, end = bytes(packet), 0
        if not self._digits:
            return units + _between_start_codes(data)
        while (start := end + self._digits) < len(data):
            end = start + int.from_bytes(data[end:start], "big")
            units.append(data[start:end])
        return list(filter(None, units))

    def refill(self, packet: av.Packet, units: list[bytes]) -> av.Packet:
        """A packet like this one, with other units."""
        if self._digits:
            fitting = (unit[: 256**self._digits - 1] for unit in units)
            new = av.Packet(b"".join(len(unit).to_bytes(self._digits, "big") + unit for unit in fitting))
        else:
            new = av.Packet(START + START.join(units))
        new.dts = packet.dts
        for extra in packet.iter_sidedata():  # such as new parameters, where two recordings are joined
            new.set_sidedata(extra)
        return new

    def is_slice(self, unit: bytes) -> bool:
        """Whether it holds a part of a picture."""
        return unit[0] >> 1 < 32 if self._hevc else 1 <= unit[0] % 32 <= 5

    def is_leading(self, unit: bytes) -> bool:
        """Whether it is one of H.265's that may need frames from before the last keyframe."""
        return self._hevc and unit[0] >> 1 in (8, 9)

    def _parameter_sets(self, record: bytes) -> list[bytes]:
        """Unless it has start codes, the record is an avcC or hvcC box: lists of units, each after its count."""
        place = 21 if self._hevc else 4
        if not record[place + 1 :] or record.startswith((START, b"\0" + START)):
            return _between_start_codes(record)
        self._digits, units = record[place] % 4 + 1, []
        lists, place, head = (record[22], 23, 3) if self._hevc else (2, 5, 1)
        for index in range(lists):
            count = int.from_bytes(record[place + self._hevc : place + head], "big")
            place += head
            for _ in range(count if self._hevc or index else count % 32):
                start = place + 2
                place = start + int.from_bytes(record[place:start], "big")
                units.append(record[start:place])
        return units


def _between_start_codes(data: bytes) -> list[bytes]:
    return [unit for part in data.split(START)[1:] if (unit := part.rstrip(b"\0"))]


class Bits:
    """Reads the fields of a unit, from after its header. Running out of them is a ValueError."""

    def __init__(self, payload: bytes) -> None:
        self._text = "".join(f"{byte:08b}" for byte in payload.replace(b"\0\0\3", b"\0\0"))
        self._place = 0

    def take(self, count: int = 1) -> int:
        self._place += count
        return int(self._text[self._place - count : self._place], 2) if count else 0

    def golomb(self) -> int:
        zeros = self._text.index("1", self._place) - self._place
        return self.take(2 * zeros + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()
