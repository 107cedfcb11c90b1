"""`edgeunidg train`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Average, BatchNorm, Device, Holdout, ModelOut, Penalty, Pretrained, Seed
from edgeunidg.files import check_writable


def run(
    data: Annotated[Path, Option(metavar="DIR", help="Images, as class/image or domain/class/image.")],
    out: ModelOut,
    holdout: Holdout = None,
    backbone: Annotated[
        str | None,
        Option(metavar="NAME", help="A timm name or folder, hf-hub:org/repo, or a model file. [default: mobilenet-v3]"),
    ] = None,
    pretrained: Pretrained = True,
    trainer: Annotated[str, Option(help="erm, coral or miro.")] = "erm",
    penalty: Penalty = None,
    batch_norm: BatchNorm = "training",
    average: Average = True,
    size: Annotated[int | None, Option(metavar="PX", help="The input's side. [default: the backbone's]")] = None,
    steps: Annotated[int, Option(help="Training steps.")] = 5001,
    lr: Annotated[float, Option(help="Adam's learning rate.")] = 5e-5,
    batch_size: Annotated[int, Option(help="Images a step from each domain.")] = 32,
    flip: Annotated[bool, Option(help="Mirror images at random. Not for arrows, text or other handed classes.")] = True,
    group: Annotated[
        str | None,
        Option(
            metavar="REGEX",
            help="Names with the same match stay on one side of the split, as a clip's frames must.",
        ),
    ] = None,
    workers: Annotated[
        int | None, Option(min=0, help="Decoding processes. [default: 0 on the CPU, up to 12 on CUDA]")
    ] = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train a model on a folder of labelled images."""
    check_writable(out, protect=[Path(backbone), Path(backbone, "model.safetensors")] if backbone else [])

    from edgeunidg.models.checkpoint import save_model
    from edgeunidg.training.fitting import train
    from edgeunidg.training.recipe import Recipe

    recipe = Recipe(
        backbone=backbone or Recipe.backbone,
        pretrained=pretrained,
        size=size,
        steps=steps,
        lr=lr,
        batch_size=batch_size,
        flip=flip,
        holdout=holdout,
        group=group,
        seed=seed,
        trainer=trainer,
        penalty=penalty,
        batch_norm=batch_norm,
        average=average,
    )
    with console.progress(steps) as update:

        def on_step(step: int, best: float | None) -> None:
            update(step, "training" if best is None else f"training, best validation accuracy {best:.1%}")

        result = train(data, recipe, device=device, workers=workers, on_step=on_step)
    save_model(result.model, out)
    scores = {
        "Validation": result.validation,
        **({f"Held out: {holdout}": result.holdout} if result.holdout else {}),
    }
    rows = [
        [name, *(_cell(score.correct[name], score.total[name]) for score in scores.values())]
        for name in result.model.classes
    ]
    overall = ["All", *(_cell(score.correct.total(), score.total.total()) for score in scores.values())]
    console.table(["Class", *scores], [*rows, overall])
    console.say(f"Wrote {out}: the best model, from step {result.best_step} of {result.steps}.")


def _cell(correct: int, total: int) -> str:
    return f"{correct / total:.1%} of {total}" if total else "no images"
