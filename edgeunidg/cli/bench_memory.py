"""`edgeunidg bench memory`"""

from typing import Annotated

from typer import Option

from edgeunidg.cli import console, options


def run(
    backbone: options.Backbone = options.SMALL_BACKBONE,
    size: options.Size = None,
    model: options.TimedModel = None,
    method: Annotated[str, Option(help="unidg-live, unidg, tent or none.")] = "unidg-live",
    frames: Annotated[int, Option(min=10, help="Synthetic frames to run.")] = 100_000,
    camera: Annotated[bool, Option("--camera", help="One frame at a time, learning beside prediction.")] = False,
    device: options.Device = "auto",
) -> None:
    """Check that resident memory stays level over a long run. Needs no data."""
    from edgeunidg.bench.speed.memory import watch
    from edgeunidg.bench.speed.models import timed_model
    from edgeunidg.bench.speed.synthetic import Synthetic
    from edgeunidg.runtime.streaming import Stream

    classifier = timed_model(model, backbone, size)
    stream = Stream(Synthetic(live=camera), classifier, method=method, max_frames=frames, device=device)
    with stream, console.progress(frames) as update:
        readings = list(watch(stream, frames, lambda count: update(count, method)))
    console.table(
        ("Frames", "Steps", "Resident MB"), [[str(r.frames), str(r.steps), f"{r.resident_mb:.0f}"] for r in readings], 0
    )
    first, last = readings[0], readings[-1]
    growth = last.resident_mb / first.resident_mb - 1
    console.say(f"After {last.frames} frames against {first.frames}: {growth:+.1%}, on {stream.device}.")
