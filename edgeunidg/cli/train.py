"""`edgeunidg train`"""

from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import described
from edgeunidg.cli.options import (
    Average,
    BatchNorm,
    Device,
    FittedLevels,
    Holdout,
    Layout,
    ModelOut,
    Penalty,
    Pretrained,
    Seed,
    levels_of,
)
from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError
from edgeunidg.files import check_writable


def run(
    out: ModelOut,
    data: Annotated[
        Path | None, Option(metavar="DIR", help="Images in class folders, or with a CSV of labels.")
    ] = None,
    describe: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=TEXT", help="In the place of --data: a class in words, to label --unlabelled. Repeatable."
        ),
    ] = None,
    word_teacher: Annotated[str, described("word_teacher")] = PredictorConfig().word_teacher,
    holdout: Holdout = None,
    layout: Layout = "auto",
    backbone: Annotated[
        str | None,
        Option(metavar="NAME", help="What `import` takes, or a model file. [default: mobilenet-v3]"),
    ] = None,
    pretrained: Pretrained = True,
    probe: Annotated[bool, Option("--probe", help="Leave the backbone frozen, and fit a head in one pass.")] = False,
    teacher: Annotated[Path | None, Option(metavar="MODEL", help="A model file to distil.")] = None,
    unlabelled: Annotated[Path | None, Option(metavar="DIR", help="Images for --teacher or --describe.")] = None,
    trainer: Annotated[str, Option(help="erm, coral or miro.")] = "erm",
    penalty: Penalty = None,
    batch_norm: BatchNorm = "training",
    average: Average = True,
    size: Annotated[
        int | None, Option(metavar="PX", help="The input's side. [default: fitted, or the backbone's]")
    ] = None,
    steps: Annotated[int | None, Option(help="Training steps. [default: fitted to the data and the machine]")] = None,
    lr: Annotated[float | None, Option(help="Adam's learning rate. [default: 5e-05 with --steps, or fitted]")] = None,
    batch_size: Annotated[
        int | None, Option(help="Images a step from each domain. [default: 32 with --steps, or fitted]")
    ] = None,
    balance: Annotated[
        bool | None, Option(help="Draw the classes evenly. [default: if they are very uneven]", show_default=False)
    ] = None,
    mixed_precision: Annotated[bool, Option(help="Use fp16 on CUDA, and bf16 on a CPU where it is faster.")] = True,
    flip: Annotated[
        bool | None,
        Option(help="Mirror images at random. [default: unless that confuses two classes]", show_default=False),
    ] = None,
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
    levels: FittedLevels = None,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train a model on a folder of labelled images, or from descriptions of the classes."""
    if (data is None) == (not describe):
        raise UserError("Give either --data, with labelled images, or --describe for each class.")
    if describe and not unlabelled:
        raise UserError("--describe needs images to label. Give --unlabelled too.")
    inputs = [Path(backbone), Path(backbone, "model.safetensors")] if backbone else []
    check_writable(out, protect=[*inputs, *filter(None, [teacher])])

    from edgeunidg.cli.describe import descriptions_of, label_into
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
        levels=levels_of(levels),
        flip=flip,
        holdout=holdout,
        group=group,
        seed=seed,
        trainer=trainer,
        penalty=penalty,
        batch_norm=batch_norm,
        average=average,
        probe=probe,
        teacher=teacher,
        unlabelled=None if describe else unlabelled,
        layout=layout,
        balance=balance,
        mixed_precision=mixed_precision,
    )
    resume, best = out.with_name(f"{out.name}.resume"), ""
    with ExitStack() as stack:
        if data is None:
            assert describe and unlabelled
            data = Path(stack.enter_context(TemporaryDirectory()))
            label_into(data, unlabelled, descriptions_of(describe), word_teacher, recipe.levels, seed)
        update = stack.enter_context(console.progress(1))

        def on_step(step: int, accuracy: float | None) -> None:
            nonlocal best
            best = "" if accuracy is None else f", best validation accuracy {accuracy:.1%}"

        def on_progress(stage: str, done: int, total: int) -> None:
            update(done, stage + best, total)

        result = train(
            data, recipe, device=device, workers=workers, on_step=on_step, on_progress=on_progress, resume=resume
        )
    save_model(result.model, out)
    named = {"Validation": result.validation, "Test": result.test, f"Held out: {holdout}": result.holdout}
    scores = {title: score for title, score in named.items() if score}
    rows = [
        [name, *(_cell(score.correct[name], score.total[name]) for score in scores.values())]
        for name in result.model.classes
    ]
    overall = ["All", *(_cell(score.correct.total(), score.total.total()) for score in scores.values())]
    mean = ["Mean of classes", *(f"{score.class_accuracy:.1%}" for score in scores.values())]
    console.table(["Class", *scores], [*rows, overall, mean])
    kept = (
        "a head on the frozen backbone" if probe else f"the best model, from step {result.best_step} of {result.steps}"
    )
    console.say(f"Wrote {out}: {kept}.")
    if result.model.from_words:
        console.say("It learnt from descriptions, so no label is ok until you have answered some of its questions.")
    if result.steps < result.planned:
        console.say(f"The same command goes on from here. To start again, delete {resume}.")


def _cell(correct: int, total: int) -> str:
    return f"{correct / total:.1%} of {total}" if total else "not tested"
