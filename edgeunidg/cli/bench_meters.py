"""`edgeunidg bench meters`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.options import Seed


def run(
    meters: Annotated[
        list[Path],
        Argument(metavar="DIGITS...", help="Folders of digits, each with a CSV of its name, or their parent."),
    ],
    model: Annotated[Path, Option(metavar="PATH", help="A model of the digits 0 to 9, or its export.")],
    frames: Annotated[int, Option(min=1, help="In each draw.")] = 150,
    step: Annotated[int, Option(min=0, help="The most that the last wheel moves between two frames.")] = 2,
    still: Annotated[bool, Option(help="Let a wheel keep its picture for as long as its digit.")] = False,
    draws: Annotated[int, Option(min=1, help="How many meters are composed from each folder.")] = 3,
    seed: Seed = 0,
) -> None:
    """Score a five-wheel meter's number, on meters composed from pictures of digits."""
    from edgeunidg.bench.sites import meters as bench
    from edgeunidg.bench.sites.recordings import find_sites

    recordings, scores = find_sites(meters), list[bench.Score]()
    with console.progress(len(recordings) * draws) as update:
        for recording in recordings:
            digits = bench.digits_of(recording)
            for draw in range(draws):
                update(len(scores), recording.name)
                moments = list(bench.composed(digits, frames, step, seed + draw, still=still))
                scores.append(bench.score(recording.name, model, moments))
    table = bench.table(scores)
    console.say(f"{table.title}. {table.note}", "bold")
    console.table(table.header, table.rows)
