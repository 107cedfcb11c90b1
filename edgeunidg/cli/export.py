"""`edgeunidg export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console


def run(
    model: Annotated[Path, Option(help="A model file from `train` or `import`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for reference.onnx and classifier.onnx.")],
    state: Annotated[Path | None, Option(metavar="DIR", help="Export the classifier as this state adapts it.")] = None,
) -> None:
    """Write the frozen encoder and the classifier as ONNX files."""
    from edgeunidg.models.checkpoint import load_model
    from edgeunidg.runtime.exporting import export

    for file in export(load_model(model), out, state=state):
        errors = ", ".join(f"{error:.1e} at batch {size}" for size, error in file.errors.items())
        console.say(f"Wrote {file.path}. Largest error against torch: {errors}.")
