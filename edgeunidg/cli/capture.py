"""`edgeunidg capture`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.options import CameraPassword, CameraTimeout, Crop, Decoder, MaxFps, SourceName
from edgeunidg.cli.stopping import stop_requests
from edgeunidg.files import check_writable


def run(
    source: SourceName,
    out: Annotated[Path, Option(metavar="DIR", help="The class's folder, such as data/empty.")],
    count: Annotated[int, Option(min=1, help="Stop after saving this many.")] = 200,
    difference: Annotated[
        int, Option(min=0, max=255, help="Grey levels by which a part of a frame must differ from each one saved.")
    ] = 12,
    crop: Crop = None,
    max_fps: MaxFps = None,
    camera_password: CameraPassword = None,
    camera_timeout: CameraTimeout = 5.0,
    decoder: Decoder = "auto",
) -> None:
    """Save a source's distinct frames into a class folder, to train on."""
    from edgeunidg.streams.distinct import Collection
    from edgeunidg.streams.opening import open_source
    from edgeunidg.streams.selection import Selection
    from edgeunidg.streams.source import Sample

    check_writable(out / "frame.jpg")
    selection, collection, seen, stopped = Selection(crop, max_fps), Collection(out, difference), 0, list[bool]()
    with (
        closing(open_source(source, password=camera_password, timeout=camera_timeout, decoder=decoder)) as frames,
        closing(selection.items(frames, lambda image: image)) as items,
        console.progress(count) as update,
        stop_requests(lambda: stopped.append(True)),
    ):
        for item in items:
            if isinstance(item, Sample):
                collection.offer(item.frame.image)
                seen += 1
                update(collection.saved, f"saved, of {seen} frames")
            elif item is not None:
                console.say(f"{item.source}: {item.kind}, {item.detail}.")
            if stopped or collection.saved == count:
                break
    console.say(f"Saved {collection.saved} of {seen} frames in {out}.")
