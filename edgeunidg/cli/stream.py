"""`edgeunidg stream`"""

import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from edgeunidg.cli import config as settings
from edgeunidg.cli import console, options
from edgeunidg.cli.stopping import stop_requests
from edgeunidg.errors import UserError

if TYPE_CHECKING:
    from edgeunidg.runtime.stream import Summary
    from edgeunidg.streams.scoring import Scorer


def run(
    source: options.SourceName,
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
    lr: options.LearningRate = None,
    adapt_budget: Annotated[float, Option(help="On a camera, the share of the time that unidg-live may learn.")] = 0.5,
    learn_batch: options.LearnBatch = 32,
    gradients: options.Gradients = "all",
    reference: options.Reference = "auto",
    mixed_precision: Annotated[bool, Option(help="On CUDA, run encoders in fp16.")] = True,
    graphs: Annotated[bool, Option(help="On CUDA, capture the steps as graphs.")] = True,
    compile: options.Compile = False,
    device: options.Device = "auto",
    seed: options.Seed = 0,
    crop: options.Crop = None,
    max_fps: options.MaxFps = None,
    camera_password: options.CameraPassword = None,
    camera_timeout: options.CameraTimeout = 5.0,
    decoder: options.Decoder = "auto",
    state: Annotated[Path | None, Option(metavar="DIR", help="Save what is learnt here, and resume from it.")] = None,
    save_every: Annotated[float, Option(metavar="SECONDS", help="Between saves. It also saves as it ends.")] = 600.0,
    freeze: Annotated[bool, Option(help="Predict with --state as it is, and learn nothing.")] = False,
    changes_only: Annotated[bool, Option(help="Write a record only when the label changes.")] = False,
    min_confidence: Annotated[float, Option(help="Leave less confident predictions out of records and MQTT.")] = 0.0,
    rotate: Annotated[float, Option(metavar="MB", help="Start a camera's files anew at this size; 0 never.")] = 100.0,
    keep: Annotated[int, Option(help="Earlier files of that size to keep.")] = 5,
    serve: Annotated[
        str | None, Option(metavar="[[HOST:]PORT]", help="A live page, /metrics and /healthz; alone, on 8080.")
    ] = None,
    token: Annotated[str | None, Option(help="What --serve asks of its viewers. Needed beyond loopback.")] = None,
    max_frame_age: Annotated[
        float | None, Option(metavar="SECONDS", help="/healthz fails beyond this. [default: 10, or three frames]")
    ] = None,
    mqtt: Annotated[str | None, Option(metavar="URL", help="Publish label changes to mqtt://user@host:port.")] = None,
    mqtt_topic: Annotated[str | None, Option(help="The topics' prefix. [default: edgeunidg/HOSTNAME]")] = None,
    mqtt_password: Annotated[str | None, Option(help="For the broker's user.")] = None,
    config: Annotated[
        Path | None, Option(metavar="TOML", is_eager=True, callback=settings.load, help="A file of these options.")
    ] = None,
) -> None:
    """Classify a camera, video or images, adapting on the way."""
    from edgeunidg.cli.outputs import Outputs
    from edgeunidg.streams.filters import Filter
    from edgeunidg.streams.opening import open_source
    from edgeunidg.streams.rotation import Rotation

    chosen = Filter(changes_only=changes_only, min_confidence=min_confidence)
    if max_frame_age is not None and not max_frame_age > 0:
        raise UserError(f"The greatest frame age is {max_frame_age}. Give seconds above 0, such as 10.")
    with ExitStack() as stack:
        frames = open_source(source, password=camera_password, timeout=camera_timeout, decoder=decoder)
        stack.enter_context(closing(frames))
        inputs = [*frames.files, *filter(None, (model, labels, config))]
        outputs = stack.enter_context(Outputs(frames, inputs, Rotation(rotate, keep)))
        if out:
            outputs.add_records(out, chosen)
        if show:
            outputs.add_window()
        if video:
            outputs.add_video(video, max_fps)
        if serve:
            outputs.add_server(serve, token)
        if mqtt:
            outputs.add_broker(
                mqtt, mqtt_topic, mqtt_password, Filter(changes_only=True, min_confidence=min_confidence)
            )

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
            on_event=outputs.write,
            state=state,
            save_every=save_every,
            freeze=freeze,
            crop=crop,
            max_fps=max_fps,
        )
        stack.enter_context(stop_requests(stream.stop))
        stack.enter_context(stream)
        console.say(f"Running {method} on {stream.device}. Reference: {stream.reference}.")
        outputs.start(stream, max_frame_age or max(10.0, 3 / (max_fps or 1)))
        total = min(filter(None, (not max_fps and frames.length, max_frames)), default=None)
        records_on_screen = str(out) == "-" and sys.stdout.isatty()
        update = stack.enter_context(console.progress(total, live=not records_on_screen))
        seen: Counter[str] = Counter()
        for count, p in enumerate(stream, 1):
            outputs.write(p)
            if scorer:
                scorer.write(p)
            seen[p.label] += 1
            update(count, f"{p.label} {p.confidence:.0%} | {stream.fps:.0f} fps | {p.latency_ms:.0f} ms")
            if outputs.dismissed:
                break
    _report(stream.summary(), method, seen, scorer)


def _report(summary: "Summary", method: str, seen: Counter[str], scorer: "Scorer | None") -> None:
    lost = [(summary.dropped, "dropped to keep up"), (summary.skipped, "unreadable and skipped")]
    console.say(
        f"Frames: {summary.frames} in {summary.seconds:.1f} s, {summary.fps:.1f} fps"
        + "".join(f"; {count} {why}" for count, why in lost if count)
    )
    console.say(f"Latency: p50 {summary.latency_p50_ms:.1f} ms, p99 {summary.latency_p99_ms:.1f} ms")
    why = "the method is `none`" if method == "none" else "there were too few frames that it could learn from"
    why = "the state is frozen" if summary.frozen else why
    console.say(f"Adaptation steps: {summary.steps or f'none, as {why}'}")
    if summary.steps and summary.learn_seconds is not None:
        console.say(f"Learnt from: {summary.learnt} frames, in {summary.learn_seconds:.1f} s")
    if summary.outages:
        console.say(f"Outages: {summary.outages}")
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
