"""Making videos, spoiling them, and reading them back."""

from contextlib import closing, contextmanager
from fractions import Fraction
from functools import cache
from itertools import count, islice

import av
from helpers import wait_for

from edgeunidg.config import SourceConfig
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Sample, unchanged


@cache
def film(size="192x128", effect="noise=alls=12:allf=t"):
    with av.open(f"testsrc2=size={size}:rate=25,{effect}", format="lavfi") as generated:
        return [frame.to_ndarray(format="rgb24") for frame in islice(generated.decode(), 40)]


def encode(path, settings, frames=40, pictures=None, pixels="yuv420p", stamps=None, **options):
    """`settings` are an encoder's name, and then the parameters of x264 or x265."""
    encoder, _, parameters = settings.partition(" ")
    if parameters:
        options |= {f"{encoder[3:]}-params": parameters, "preset": "superfast"}
    pictures = (pictures or film())[:frames]
    with av.open(path, "w") as file:
        stream = file.add_stream(encoder, 25, options, pix_fmt=pixels, thread_count=1)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for stamp, picture in zip(stamps or count(), pictures, strict=False):
            frame = av.VideoFrame.from_ndarray(picture)
            frame.pts = stamp
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def altered(clip, path, changes):
    """A copy in which each numbered packet has been through its function."""
    with av.open(clip) as whole, av.open(path, "w") as copy:
        stream = copy.add_stream_from_template(whole.streams.video[0])
        for number, packet in enumerate(whole.demux()):
            if content := changes.get(number, bytes)(bytes(packet)):
                new = av.Packet(content)
                new.stream, new.is_keyframe = stream, packet.is_keyframe
                new.time_base, new.pts, new.dts, new.duration = Fraction(1, 25), number, number, 1
                copy.mux(new)
    return path


def cut(packet):
    return packet[: len(packet) * 6 // 10]


def holed(packet):
    return packet[: len(packet) // 2] + packet[len(packet) * 3 // 4 :]


def gone(packet):
    return b""


def samples_of(path):
    with closing(open_source(path)) as source:
        return list(source.read(unchanged))


@cache
def pictures_of(path):
    return {sample.frame.image.tobytes() for sample in samples_of(path)}


def all_whole_or_marked(samples, original):
    return all(sample.damaged or sample.frame.image.tobytes() in pictures_of(original) for sample in samples)


def damaged(samples):
    return [sample.frame.index for sample in samples if sample.damaged]


@contextmanager
def items_of(name, **options):
    with closing(open_source(name, SourceConfig(**options))) as source, closing(source.items(unchanged)) as items:
        yield items


def until(items, condition):
    """The samples up to the first for which this holds."""
    found = []

    def arrived():
        if isinstance(item := next(items), Sample):
            found.append(item)
            return condition(item)

    wait_for(arrived)
    return found
