"""`edgeunidg export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console


def run(
    model: Annotated[
        Path | None,
        Option(help="A model file. [default: that of site.toml, with its state, or else model.safetensors]"),
    ] = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for reference.onnx, classifier.onnx and live/.")
    ] = Path("onnx"),
    state: Annotated[Path | None, Option(metavar="DIR", help="Start from what this state has learnt.")] = None,
) -> None:
    """Write the model as ONNX files, with a form that goes on adapting without torch."""
    from edgeunidg.cli.working_folder import model_to_export
    from edgeunidg.models.checkpoint import load_model
    from edgeunidg.runtime.exporting import export

    if model is None:
        model, state = model_to_export(state)
        console.say(f"Exporting {model}, with what {state} has learnt." if state else f"Exporting {model}.")
    for file in export(load_model(model), out, state=state):
        errors = ", ".join(f"{error:.1e} at batch {size}" for size, error in file.errors.items())
        console.say(f"Wrote {file.path}. Largest error against torch: {errors}.")
