"""`edgeunidg import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Device, FittedLevels, Holdout, Layout, ModelOut, Seed, Size, levels_of
from edgeunidg.files import check_writable


def run(
    name: Annotated[
        str, Argument(help="A timm name, a hub or local folder of timm or transformers, or a torchvision state dict.")
    ],
    out: ModelOut,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="Images like its training set, in class folders, for source statistics."),
    ] = None,
    holdout: Holdout = None,
    layout: Layout = "auto",
    classes: Annotated[str | None, Option(metavar="A,B", help="Names for its outputs, in their order.")] = None,
    size: Size = None,
    levels: FittedLevels = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Turn a classifier of timm, transformers or torchvision into a model file."""
    check_writable(out, protect=[path := Path(name.removeprefix("local-dir:")), path / "model.safetensors"])

    from edgeunidg.models.checkpoint import save_model
    from edgeunidg.training.importing import import_model

    names = None if classes is None else [part.strip() for part in classes.split(",")]
    model = import_model(
        name,
        data,
        holdout=holdout,
        device=device,
        seed=seed,
        classes=names,
        size=size,
        layout=layout,
        levels=levels_of(levels),
    )
    save_model(model, out)
    statistics = "no source statistics (with --data it adapts better)"
    if model.statistics is not None:
        statistics = f"source statistics from {int(model.statistics.counts.sum())} images"
    console.say(
        f"Wrote {out}: {model.blueprint.architecture}, {len(model.classes)} classes, "
        f"{model.resize.width} x {model.resize.height} px, {statistics}."
    )
