"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Seeds every random choice.")]
Holdout = Annotated[str | None, Option(metavar="DOMAIN", help="A domain of --data to leave out.")]
ModelOut = Annotated[Path, Option(metavar="MODEL", help="The model file to write, such as model.safetensors.")]
LearningRate = Annotated[float | None, Option(help="Adam's learning rate. [default: 5e-5; tent 1e-3]")]
