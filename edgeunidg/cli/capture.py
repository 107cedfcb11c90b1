"""`edgeunidg capture`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import flag
from edgeunidg.cli.options import (
    CameraFingerprint,
    CameraPassword,
    CameraTimeout,
    Crop,
    Decoder,
    Levels,
    MaxFps,
    SourceName,
    Turn,
)
from edgeunidg.cli.stopping import stop_requests
from edgeunidg.config import SourceConfig
from edgeunidg.files import check_writable


def run(
    source: SourceName,
    out: Annotated[Path, Option(metavar="DIR", help="The class's folder, such as data/empty.")],
    count: Annotated[int, Option(min=1, help="Stop after saving this many.")] = 200,
    difference: Annotated[
        int, Option(min=0, max=255, help="Grey levels by which a part of a frame must differ from each one saved.")
    ] = 12,
    crop: Crop = None,
    turn: Turn = 0,
    levels: Levels = None,
    max_fps: MaxFps = None,
    camera_password: CameraPassword = None,
    camera_fingerprint: CameraFingerprint = None,
    camera_timeout: CameraTimeout = 5.0,
    decoder: Decoder = "auto",
) -> None:
    """Save a source's distinct frames into a class folder, to train on."""
    from edgeunidg.streams.sinks.collection import Collection
    from edgeunidg.streams.sources.crop import Crop as Cutter
    from edgeunidg.streams.sources.opening import open_source
    from edgeunidg.streams.sources.pacing import paced
    from edgeunidg.streams.sources.source import Sample, unchanged

    check_writable(out / "frame.jpg")
    camera = {"camera_password": camera_password, "camera_timeout": camera_timeout, "decoder": decoder}
    camera["camera_fingerprint"] = camera_fingerprint
    config = SourceConfig.of({"crop": crop, "turn": turn, "levels": levels, "max_fps": max_fps, **camera}, flag)
    cut, collection, seen, stopped = Cutter(config.crop), Collection(out, difference), 0, list[bool]()
    with (
        closing(open_source(source, config)) as frames,
        closing(paced(frames, unchanged, config.max_fps, config.turn)) as items,
        console.progress(count) as update,
        stop_requests(lambda: stopped.append(True)),
    ):
        frames.scale.levels = config.levels
        for item in items:
            if isinstance(item, Sample):
                collection.offer(cut(item.frame.image), item.frame.time)
                seen += 1
                update(collection.saved, f"saved, of {seen} frames")
            elif item is not None:
                console.say(f"{item.source}: {item.kind}, {item.detail}.")
            if stopped or collection.saved == count:
                break
    console.say(f"Saved {collection.saved} of {seen} frames in {out}.")
