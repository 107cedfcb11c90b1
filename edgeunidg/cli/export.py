"""`edgeunidg export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console


def run(
    model: Annotated[Path, Option(help="A model file from `train` or `import`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for reference.onnx, classifier.onnx and live/.")],
    state: Annotated[Path | None, Option(metavar="DIR", help="Start from what this state has learnt.")] = None,
) -> None:
    """Write the model as ONNX files, with a form that goes on adapting without torch."""
    from edgeunidg.models.checkpoint import load_model
    from edgeunidg.runtime.exporting import export

    for file in export(load_model(model), out, state=state):
        errors = ", ".join(f"{error:.1e} at batch {size}" for size, error in file.errors.items())
        console.say(f"Wrote {file.path}. Largest error against torch: {errors}.")
