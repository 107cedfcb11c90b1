"""`edgeunidg bench speed`"""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console, options
from edgeunidg.cli.flags import flag
from edgeunidg.config import PredictorConfig
from edgeunidg.files import check_writable


def run(
    backbone: options.Backbone = options.SMALL_BACKBONE,
    size: options.Size = None,
    model: options.TimedModel = None,
    batch_size: Annotated[int, Option(min=1, max=128, help="Frames in a step.")] = 32,
    source: Annotated[
        str | None, Option(metavar="SRC", help="Time the whole pipeline on this video or folder.")
    ] = None,
    max_frames: Annotated[int | None, Option(min=1, help="Use only this many frames of --source.")] = None,
    methods: Annotated[str, Option(metavar="A,B", help="The methods to time.")] = "none,tent,unidg,unidg-live",
    rounds: Annotated[int | None, Option(min=1, help="Turns for each. [default: 5; 3 with --source]")] = None,
    learn_batch: options.LearnBatch = 32,
    gradients: options.Gradients = "all",
    reference: options.Reference = "auto",
    compile: options.Compile = False,
    device: options.Device = "auto",
    out: Annotated[Path, Option(metavar="DIR", help="For the table and the plot.")] = Path("runs/speed"),
    json: Annotated[Path | None, Option(metavar="FILE", help="[default: results.json in --out]")] = None,
) -> None:
    """Time the frozen model, TENT and UniDG on this machine. Needs no data."""
    from edgeunidg.backends.devices import choose_device
    from edgeunidg.backends.reference import check_kind
    from edgeunidg.bench.machine import describe_machine
    from edgeunidg.bench.speed import report
    from edgeunidg.bench.speed import rounds as speed
    from edgeunidg.bench.speed.models import timed_model
    from edgeunidg.bench.speed.trials import Setup
    from edgeunidg.streams.sources.opening import open_source

    inputs, json = [model] if model else [], json or out / "results.json"
    if source is not None:
        with closing(open_source(source)) as frames:
            inputs += frames.files
    for path in (*(out / name for name in report.FILES), json):
        check_writable(path, protect=inputs)
        inputs.append(path)
    check_kind(reference, choose_device(device))
    PredictorConfig.of({"learn_batch": learn_batch, "gradients": gradients, "reference": reference}, flag)
    limit = max_frames if source else None
    setup = Setup(batch_size, learn_batch, gradients, reference, compile, device, source, limit)
    classifier, rounds = timed_model(model, backbone, size), rounds or (3 if source else 5)
    contenders = speed.choose(options.comma_list(methods) or [methods], classifier, setup)
    with console.progress(len(contenders) * (rounds + 1)) as update:
        results = speed.run(contenders, classifier, setup, rounds, update)
    machine = describe_machine()
    report.write_report(results, {"model": model and str(model), "rounds": rounds, **asdict(setup)}, machine, out, json)
    for header, rows in report.tables(results):
        console.table(header, rows)
    for line in report.caption(results, machine):
        console.say(line)
    console.say(f"Wrote {json}, and {' and '.join(report.FILES)} in {out}.")
