"""`edgeunidg demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Device, Seed


def run(
    out: Annotated[Path, Option(metavar="DIR", help="Where to leave the results.")] = Path("demo-output"),
    steps: Annotated[int, Option(min=1, help="Training steps.")] = 400,
    digits: Annotated[int, Option(min=1, max=450, help="How many digits pass the camera.")] = 450,
    device: Device = "auto",
    seed: Seed = 0,
) -> None:
    """Train, stream and compare methods on a simulated camera. No download."""
    from edgeunidg.bench import demo

    rows = demo.run(out, console.progress, steps=steps, digits=digits, device=device, seed=seed)
    console.say(demo.NOTICE)
    console.table(demo.HEADER, rows)
    console.say(f"In {out}: results.md, accuracy.png, annotated.mp4, and the model, video and labels behind them.")
