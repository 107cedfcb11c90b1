"""`edgeunidg bench history`"""

import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from edgeunidg.cli import console


def run(
    bays: Annotated[int, Option(min=1, help="Regions of the car park.")] = 40,
    days: Annotated[int, Option(min=1, help="The history's length.")] = 365,
    changes: Annotated[int, Option(min=2, help="Of each bay, in a day.")] = 12,
) -> None:
    """Time the queries of `history` on a made-up car park. Needs no data."""
    from edgeunidg.bench.history import time_queries, write_car_park
    from edgeunidg.history.format import FILE

    with tempfile.TemporaryDirectory() as folder:
        spans = write_car_park(Path(folder), bays, days, changes)
        console.say(f"{days} days of {bays} bays: {spans} spans in {Path(folder, FILE).stat().st_size / 1e6:.1f} MB.")
        rows = [[query, str(n), f"{wall:.3f}", f"{cpu:.3f}"] for query, n, wall, cpu in time_queries(Path(folder))]
    console.table(("Query", "Rows", "Seconds", "CPU seconds"), rows)
