"""`edgeunidg bench streams`"""

from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import described, flag
from edgeunidg.cli.options import Device, Gradients, LearnBatch, LearningRate, Seed, comma_list
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable


def run(
    model: Annotated[str, Option(help="A model file. {domain} in its path stands for each domain's name.")],
    data: Annotated[Path, Option(metavar="DIR|VIDEO", help="class/image, domain/class/image, or a video.")],
    labels: Annotated[Path | None, Option(metavar="CSV", help="The video's labels.")] = None,
    held_out: Annotated[
        Path | None,
        Option(metavar="DIR|LIST", help="Source images that were not trained on: a folder, or paths within --data."),
    ] = None,
    foreign: Annotated[
        Path | None, Option(metavar="DIR", help="Pictures of other things, to interrupt the video with.")
    ] = None,
    domains: Annotated[str, Option(metavar="A,B", help="[default: all]", show_default=False)] = "",
    scenarios: Annotated[str, Option(metavar="A,B", help="[default: all that fit the data]", show_default=False)] = "",
    methods: Annotated[str, Option(metavar="A,B", help="Methods, or unidg-live-without-PART.")] = "unidg-live",
    budgets: Annotated[
        str,
        Option(metavar="N,M", help="Measure teaching with so many labels, and not the scenarios.", show_default=False),
    ] = "",
    plans: Annotated[
        str, Option(metavar="A,B", help="Ways to teach. [default: all that fit]", show_default=False)
    ] = "",
    retrain_data: Annotated[Path | None, described("retrain_data")] = None,
    teacher: Annotated[Path | None, Option(metavar="MODEL", help="With --budgets: a model to give the labels.")] = None,
    trunk: Annotated[str | None, Option(metavar="NAME", help="For Frigate's recipe. [default: mobilenet-v3]")] = None,
    regions: Annotated[Path | None, Option(metavar="TOML", help="With --budgets: a site file, for its crops.")] = None,
    limit: Annotated[int | None, Option(min=10, help="Use at most this many images of a domain.")] = None,
    lr: LearningRate = None,
    learn_batch: LearnBatch = 32,
    gradients: Gradients = "all",
    precision: Annotated[str, Option(help="auto, fp32, fp16 or bf16. The last two are slow on a CPU.")] = "auto",
    out: Annotated[Path, Option(metavar="DIR", help="For the report, and the cells to resume from.")] = Path(
        "runs/streams"
    ),
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Score methods against the frozen model on streams like a real camera's."""
    check_writable(out / "results.json")
    PredictorConfig.of(learning := {"lr": lr, "learn_batch": learn_batch, "gradients": gradients}, flag)
    if budgets:
        from edgeunidg.bench.sites.recordings import find_recordings
        from edgeunidg.bench.sites.trials import Setup
        from edgeunidg.cli.bench_teaching import measure

        how = Setup(
            retrain_data, held_out, trunk or "mobilenet-v3", learning | {"device": device, "seed": seed}, teacher
        )
        recordings = find_recordings(data, labels, comma_list(domains))
        return measure(model, recordings, regions, limit, comma_list(budgets), comma_list(plans), how, out)
    if plans or retrain_data or trunk or regions or teacher:
        raise UserError(
            "--plans, --retrain-data, --teacher, --trunk and --regions are for teaching. Give --budgets too."
        )

    from edgeunidg.backends.devices import choose_device
    from edgeunidg.backends.engines import make_engine, with_precision
    from edgeunidg.bench.scenarios import report
    from edgeunidg.bench.scenarios.ablations import find_variant
    from edgeunidg.bench.scenarios.cells import Cell, Settings, run_cell
    from edgeunidg.bench.scenarios.domains import find_domains

    engine = with_precision(make_engine(choose_device(device)), precision)
    settings = Settings(limit, seed, lr, learn_batch, gradients)
    for method in comma_list(methods) or [methods]:
        find_variant(method)
    found = find_domains(model, data, labels=labels, held_out=held_out, foreign=foreign, only=comma_list(domains))
    possible = [name for name in found[0].scenarios() if all(name in domain.scenarios() for domain in found)]
    for name in comma_list(scenarios):
        if name not in possible:
            hint = " It needs --held-out, with images from outside each domain." if name == "no-shift" else ""
            raise UserError(f"This data has no scenario {name!r}.{hint} Choose from {', '.join(possible)}.")
    jobs = [(d, s, m) for s in comma_list(scenarios) or possible for d in found for m in comma_list(methods)]
    cells: list[Cell] = []
    with console.progress(len(jobs)) as update:
        for domain, scenario, method in jobs:

            def on_frames(count: int, title: str = f"{scenario}, {domain.name}, {method}") -> None:
                update(len(cells), f"{title}: frame {count}")

            cells.append(run_cell(domain, scenario, method, settings, engine, out / "cells", on_frames))
    setup = {"model": model, "data": str(data), "held_out": held_out and str(held_out), **vars(settings)}
    setup |= {"device": engine.describe(), **{name: version(name) for name in ("edgeunidg", "torch", "timm")}}
    report.write_report(cells, setup, out)
    for method, rows, worst in report.tables(cells):
        console.say(f"{method}: points gained over the frozen model, without and with smoothing", "bold")
        console.table(report.HEADER, rows, text_columns=2)
        console.say(worst)
    console.say(f"In {out}: results.md, results.json and a plot for each scenario.")
