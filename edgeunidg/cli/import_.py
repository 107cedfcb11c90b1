"""`edgeunidg import`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Device, Holdout, ModelOut, Seed
from edgeunidg.files import check_writable


def run(
    name: Annotated[str, Argument(help="A timm name, hf-hub:org/repo or timm folder.")],
    out: ModelOut,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", help="Images like its training set, in class folders, for source statistics."),
    ] = None,
    holdout: Holdout = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Turn a timm classifier into a model file."""
    check_writable(out, protect=[Path(name.removeprefix("local-dir:"), "model.safetensors")])

    from edgeunidg.models.checkpoint import save_model
    from edgeunidg.training.importing import import_model

    model = import_model(name, data, holdout=holdout, device=device, seed=seed)
    save_model(model, out)
    statistics = "no source statistics (with --data it adapts better)"
    if model.statistics is not None:
        statistics = f"source statistics from {int(model.statistics.counts.sum())} images"
    console.say(
        f"Wrote {out}: {model.blueprint.architecture}, {len(model.classes)} classes, "
        f"{model.resize.width} x {model.resize.height} px, {statistics}."
    )
