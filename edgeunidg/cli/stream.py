"""`edgeunidg stream`"""

import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Compile, Device, Gradients, LearnBatch, LearningRate, Reference, Seed
from edgeunidg.files import check_writable

if TYPE_CHECKING:
    from edgeunidg.runtime.stream import Summary
    from edgeunidg.streams.scoring import Scorer
    from edgeunidg.streams.source import Source


def run(
    source: Annotated[
        str,
        Option(metavar="SRC", help="`camera`, an index or device, a video, an image, a folder, a glob or a .txt."),
    ],
    model: Annotated[
        Path | None, Option(help="A model file from `train` or `import`. [default: ImageNet MobileNetV3]")
    ] = None,
    method: Annotated[str, Option(help="unidg-live, unidg, tent, none, or another of docs/methods.md.")] = "unidg-live",
    smooth: Annotated[bool, Option(help="Let consecutive frames support each other.")] = True,
    labels: Annotated[
        Path | None,
        Option(metavar="CSV|DIR", help="True labels, for scoring only: a CSV, or the class folders' parent."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Records: .jsonl, .csv, or - for JSONL on stdout.")] = None,
    video: Annotated[Path | None, Option(metavar="FILE", help="An annotated video: .mp4, .mov, .mkv or .avi.")] = None,
    show: Annotated[bool, Option("--show", help="Show the frames in a window; Q stops.")] = False,
    max_frames: Annotated[int | None, Option(help="Stop after this many frames.")] = None,
    batch_size: Annotated[int | None, Option(help="Frames predicted together. [default: 32; 1 on a camera]")] = None,
    lr: LearningRate = None,
    adapt_budget: Annotated[float, Option(help="On a camera, the share of the time that unidg-live may learn.")] = 0.5,
    learn_batch: LearnBatch = 32,
    gradients: Gradients = "all",
    reference: Reference = "auto",
    mixed_precision: Annotated[bool, Option(help="On CUDA, run encoders in fp16.")] = True,
    graphs: Annotated[bool, Option(help="On CUDA, capture the steps as graphs.")] = True,
    compile: Compile = False,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Classify a camera, video or images, adapting on the way."""
    from edgeunidg.streams.opening import open_source

    with ExitStack() as stack:
        frames = stack.enter_context(closing(open_source(source)))
        inputs = [*frames.files, *filter(None, (model, labels))]
        outputs = [stack.enter_context(closing(o)) for o in _outputs(frames, out, video, show, inputs)]

        from edgeunidg.adaptation.methods import find_method
        from edgeunidg.runtime.stream import Stream, resolve_model
        from edgeunidg.streams.labels import read_labels
        from edgeunidg.streams.scoring import Scorer

        find_method(method)  # before a download
        classifier = resolve_model(model)
        scorer = Scorer(read_labels(labels, frames, classifier.classes)) if labels else None
        stream = Stream(
            frames,
            classifier,
            method=method,
            smooth=smooth,
            compare=scorer is not None,
            max_frames=max_frames,
            batch_size=batch_size,
            lr=lr,
            adapt_budget=adapt_budget,
            learn_batch=learn_batch,
            gradients=gradients,
            compile=compile,
            seed=seed,
            device=device,
            reference=reference,
            mixed_precision=mixed_precision,
            graphs=graphs,
            on_event=outputs[0].write if out else None,
        )
        stack.enter_context(stream)
        console.say(f"Running {method} on {stream.device}. Reference: {stream.reference}.")
        total = min(filter(None, (frames.length, max_frames)), default=None)
        records_on_screen = str(out) == "-" and sys.stdout.isatty()
        update = stack.enter_context(console.progress(total, live=not records_on_screen))
        seen: Counter[str] = Counter()
        with _stop_requests() as stop:
            for count, p in enumerate(stream, 1):
                for output in (*outputs, *filter(None, [scorer])):
                    output.write(p)
                seen[p.label] += 1
                update(count, f"{p.label} {p.confidence:.0%} | {stream.fps:.0f} fps | {p.latency_ms:.0f} ms")
                if stop.is_set() or any(getattr(output, "dismissed", False) for output in outputs):
                    break
    _report(stream.summary(), method, seen, scorer)


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM asks to stop after this frame, so that all outputs agree. A second one insists."""
    stop = threading.Event()

    def request(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _outputs(frames: "Source", out: Path | None, video: Path | None, show: bool, inputs: Sequence[Path]) -> list[Any]:
    from edgeunidg.streams.overlay import AnnotatedVideo, Window
    from edgeunidg.streams.records import STDOUT, RecordWriter

    for path in (out, video):
        if path not in (None, STDOUT):
            check_writable(path, protect=inputs)
    return [
        *([RecordWriter(out)] if out else []),
        *([AnnotatedVideo(video, frames.fps)] if video else []),
        *([Window()] if show else []),
    ]


def _report(summary: "Summary", method: str, seen: Counter[str], scorer: "Scorer | None") -> None:
    lost = [(summary.dropped, "dropped to keep up"), (summary.skipped, "unreadable and skipped")]
    console.say(
        f"Frames: {summary.frames} in {summary.seconds:.1f} s, {summary.fps:.1f} fps"
        + "".join(f"; {count} {why}" for count, why in lost if count)
    )
    console.say(f"Latency: p50 {summary.latency_p50_ms:.1f} ms, p99 {summary.latency_p99_ms:.1f} ms")
    why = "the method is `none`" if method == "none" else "there were too few frames that it could learn from"
    console.say(f"Adaptation steps: {summary.steps or f'none, as {why}'}")
    if summary.steps and summary.learn_seconds is not None:
        console.say(f"Learnt from: {summary.learnt} frames, in {summary.learn_seconds:.1f} s")
    if summary.rollbacks:
        console.say(f"Rollbacks: {summary.rollbacks}")
    if summary.shift is not None:
        console.say(f"Shift: {summary.shift:.2f} at the end, {summary.peak_shift:.2f} at its peak")
    if seen:
        console.say("Commonest labels: " + ", ".join(f"{label} ({count})" for label, count in seen.most_common(3)))
    if scorer and scorer.scored:
        ours, frozen = (100 * correct / scorer.scored for correct in (scorer.correct, scorer.frozen_correct))
        console.say(
            f"Accuracy: {ours:.1f}%, frozen model {frozen:.1f}% ({ours - frozen:+.1f} points), "
            f"on {scorer.scored} labelled frames"
        )
    elif scorer:
        console.say("Accuracy: unknown, as none of these frames has a label")
