"""`edgeunidg export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console


def run(
    model: Annotated[Path, Option(help="A model file from `train` or `import`.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for reference.onnx and classifier.onnx.")],
) -> None:
    """Write the frozen encoder and the classifier as ONNX files."""
    from edgeunidg.exporters.export import export
    from edgeunidg.models.checkpoint import load_model

    for file in export(load_model(model), out):
        errors = ", ".join(f"{error:.1e} at batch {size}" for size, error in file.errors.items())
        console.say(f"Wrote {file.path}. Largest error against torch: {errors}.")
