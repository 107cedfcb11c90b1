"""`edgeunidg bench domainbed`"""

import math
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Average, BatchNorm, Device, Penalty, Pretrained, Size, comma_list
from edgeunidg.errors import UserError, suggest
from edgeunidg.files import check_writable

if TYPE_CHECKING:
    from edgeunidg.bench.domainbed.datasets import Dataset
    from edgeunidg.bench.domainbed.sources import Place
    from edgeunidg.bench.domainbed.store import Runner

_TRAINING = (
    "backbones",
    "trainers",
    "pretrained",
    "size",
    "steps",
    "lr",
    "batch_size",
    "penalty",
    "batch_norm",
    "average",
)


def run(
    context: typer.Context,
    data: Annotated[
        list[Path], Option(metavar="DIR", help="domain/class/image, or a folder of DomainBed's datasets. Repeatable.")
    ],
    methods: Annotated[str, Option(metavar="A,B", help="Methods, or all but roid and rotta.")] = "all",
    targets: Annotated[
        str, Option(metavar="A,B", help="Domains to leave out. [default: each]", show_default=False)
    ] = "",
    seeds: Annotated[str, Option(metavar="A,B", help="Each trains, splits and shuffles anew.")] = "0,1,2",
    selection: Annotated[
        str,
        Option(help="fixed; or add rows with settings chosen on `source` validation, or on the target by `oracle`."),
    ] = "fixed",
    analyses: Annotated[
        str, Option(metavar="A,B", help="Also run: ablation, sigma, readings.", show_default=False)
    ] = "",
    sigmas: Annotated[
        str,
        Option(metavar="A,B", help="For the analyses sigma and readings. [default: the paper's]", show_default=False),
    ] = "",
    afterwards: Annotated[bool, Option(help="After adapting, measure forgetting and map the features.")] = True,
    model: Annotated[
        str | None, Option(help="Model files, in place of training. {domain}, {seed} and {dataset} are filled in.")
    ] = None,
    held_out: Annotated[
        str | None, Option(metavar="LIST", help="With --model: the images that it was not trained on, a path a line.")
    ] = None,
    backbones: Annotated[
        str, Option(metavar="A,B", help="Short names, timm names or folders, or all.")
    ] = "mobilenet-v3",
    trainers: Annotated[str, Option(metavar="A,B", help="erm, coral, miro, or probe for a frozen backbone.")] = "erm",
    pretrained: Pretrained = True,
    size: Size = None,
    steps: Annotated[int, Option(help="Training steps.")] = 5001,
    lr: Annotated[float, Option(help="The learning rate of training.")] = 5e-5,
    batch_size: Annotated[int, Option(help="Training images a step from each domain.")] = 32,
    penalty: Penalty = None,
    batch_norm: BatchNorm = "frozen",
    average: Average = False,
    limit: Annotated[
        int | None, Option(min=1, help="For a quick look: end each stream after this many images.")
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="For the reports, and the jobs to resume from.")] = Path(
        "runs/domainbed"
    ),
    parallel: Annotated[int, Option(min=1, help="Jobs at a time on this machine.")] = 1,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run the jobs on this Ray cluster.")] = None,
    gpu_share: Annotated[float, Option(help="On Ray, the share of a GPU that each job takes.")] = 1.0,
    device: Device = "auto",
) -> None:
    """Reproduce the UniDG paper: leave one domain out, train, adapt, and compare with its figures."""
    check_writable(out / "results.json")
    if model is None and held_out is not None:
        raise UserError("--held-out describes a given --model. A model trained here has its own split.")
    if model is not None and (changed := [p for p in context.command.params if _is_training(p, context)]):
        raise UserError(f"{changed[0].opts[0]} is for training, and --model takes its place. Give only one.")
    if model is not None and held_out is None and selection == "source":
        raise UserError("--selection source needs images that --model was not trained on. List them in --held-out.")

    from edgeunidg.adaptation.registry import METHODS
    from edgeunidg.bench.domainbed import sources, sweep
    from edgeunidg.bench.domainbed.datasets import find_datasets
    from edgeunidg.bench.domainbed.jobs import PROBE
    from edgeunidg.bench.domainbed.report import write_report
    from edgeunidg.bench.domainbed.store import Store
    from edgeunidg.models.backbones import BACKBONES
    from edgeunidg.training.recipe import Recipe

    of_the_paper = [name for name in METHODS if name not in ("roid", "rotta")]
    rows = sweep.rows(
        of_the_paper if methods == "all" else comma_list(methods), selection, comma_list(analyses), _sigmas(sigmas)
    )
    training: dict[str, Any] = {name: context.params[name] for name in _TRAINING[2:]}
    recipes = [
        Recipe(backbone=backbone, balance=False, probe=True, pretrained=pretrained, size=size)
        if trainer == PROBE
        else Recipe(backbone=backbone, balance=False, trainer=trainer, **training)
        for backbone in (BACKBONES if backbones == "all" else comma_list(backbones) or [backbones])
        for trainer in comma_list(trainers) or [trainers]
    ]
    numbers = _seeds(seeds)
    places = _places(find_datasets(data), comma_list(targets), numbers)
    runner, device = _runner(ray, parallel, gpu_share, device)
    with closing(runner), console.progress(None) as update:
        store = Store(out / "jobs", runner, lambda done, total, title: update(done, f"{done} of {total} jobs: {title}"))
        if model is None:
            found = list(sources.trained(places, recipes, device, store, out / "models"))
        else:
            found = list(sources.given(places, model, held_out, out / "models"))
        cells = sweep.run(found, rows, store, device, limit, afterwards=afterwards)
    setup: dict[str, Any] = {"selection": selection, "seeds": numbers, "limit": limit}
    setup |= training if model is None else {"model": model, "held_out": held_out}
    for table in write_report(cells, setup, store.failures, out):
        console.say(table.title, "bold")
        console.say(table.note)
        console.table(table.header, table.rows, table.text_columns)
    console.say(f"Jobs: {store.ran} run, {store.reused} reused, {len(store.failures)} failed.")
    console.say(f"In {out}: report.html, results.md, results.tex, results.csv and results.json.")
    if store.failures:
        raise typer.Exit(1)


def _is_training(option: Any, context: typer.Context) -> bool:
    return option.name in _TRAINING and context.params[option.name] != option.default


def _seeds(text: str) -> list[int]:
    parts = comma_list(text)
    if not parts or not all(part.isdecimal() and len(part) < 10 for part in parts):
        raise UserError(f"--seeds is {text!r}. Give whole numbers from 0, such as 0,1,2.")
    return list(dict.fromkeys(map(int, parts)))


def _sigmas(text: str) -> list[float]:
    with suppress(ValueError):
        if all(0 <= float(part) < math.inf for part in comma_list(text)):
            return list(map(float, comma_list(text)))
    raise UserError(f"--sigmas is {text!r}. Give numbers from 0, such as 0,0.15,2.")


def _places(datasets: list["Dataset"], targets: list[str], seeds: list[int]) -> list["Place"]:
    domains = list(dict.fromkeys(domain for dataset in datasets for domain in dataset.images))
    for name in targets:
        if name not in domains:
            raise UserError(f"No domain is called {name!r}; there are {', '.join(domains)}.{suggest(name, domains)}")
    return [
        (dataset, domain, seed)
        for dataset in datasets
        for seed in seeds
        for domain in dataset.images
        if domain in (targets or domains)
    ]


def _runner(ray: str | None, parallel: int, gpu_share: float, device: str) -> tuple["Runner", str]:
    from edgeunidg.backends.devices import choose_device
    from edgeunidg.bench.domainbed.cluster import Cluster
    from edgeunidg.bench.domainbed.local import Local

    if ray is None:
        return Local(parallel), str(choose_device(device))
    cluster = Cluster(ray, device, gpu_share)
    return cluster, cluster.device
