"""`edgeunidg bench cameras`"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from edgeunidg.cli import console
from edgeunidg.cli.options import SMALL_BACKBONE, comma_list
from edgeunidg.errors import UserError, suggest
from edgeunidg.files import check_writable


def run(
    model: Annotated[
        Path | None,
        Option(metavar="PATH", help="A model or its export. [default: an export of MobileNetV3 with random weights]"),
    ] = None,
    cases: Annotated[str, Option(metavar="A,B", help="Kinds of camera. [default: all]", show_default=False)] = "",
    seconds: Annotated[int, Option(min=2, help="How long each is measured.")] = 12,
    out: Annotated[Path, Option(metavar="DIR", help="For the report and the footage.")] = Path("runs/cameras"),
) -> None:
    """Measure a still camera's CPU time and memory beside plain ffmpeg's. Needs no data."""
    from edgeunidg.bench.cameras import cost

    names, report = comma_list(cases) or list(cost.CASES), out / "cameras.json"
    for name in names:
        if name not in cost.CASES:
            raise UserError(f"Unknown case {name!r}. Choose from {', '.join(cost.CASES)}.{suggest(name, cost.CASES)}")
    if not shutil.which("ffmpeg"):
        raise UserError("This benchmark compares with the program ffmpeg. Install it, as with `apt install ffmpeg`.")
    check_writable(report)
    costs: list[cost.Cost] = []
    with TemporaryDirectory() as scratch, console.progress(len(names)) as update:
        measured = model or _random_export(Path(scratch, "export"))
        for name in names:
            update(len(costs), name)
            costs.append(cost.measure(name, cost.footage_of(name, seconds, out / "footage"), measured, seconds))
    cost.write_report(costs, {"model": model and str(model), "seconds": seconds}, report)
    table = cost.table(costs)
    console.say(f"{table.title}. {table.note}", "bold")
    console.table(table.header, table.rows)
    console.say(f"Wrote {report}.")


def _random_export(folder: Path) -> Path:
    from edgeunidg.bench.speed.models import timed_model
    from edgeunidg.runtime.exporting import export_live

    export_live(timed_model(None, SMALL_BACKBONE, None), folder)
    return folder
