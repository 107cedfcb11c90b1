"""`edgeunidg bench counts`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import described
from edgeunidg.cli.options import Seed


def run(
    videos: Annotated[list[Path], Argument(metavar="VIDEO...", help="Videos, each with a CSV of its name.")],
    regions: Annotated[Path, Option(metavar="CSV|TOML", help="The crops: region,x,y,width,height, or a site file.")],
    count: Annotated[str, Option(metavar="CLASS", help="The class to count.")],
    taught: Annotated[int, Option(min=2, help="How many labels it is given.")] = 30,
    draws: Annotated[int, Option(min=1, help="How often they are drawn anew.")] = 6,
    backbone: Annotated[str | None, described("backbone")] = None,
    seed: Seed = 0,
) -> None:
    """Score a count of regions, from a few labels and no model."""
    from edgeunidg.bench.sites import counts as bench
    from edgeunidg.bench.sites.recordings import find_sites, read_crops

    recordings, crops, scores = find_sites(videos), read_crops(regions), list[bench.Score]()
    with console.progress(len(recordings) * draws) as update:
        for recording in recordings:
            site = bench.Site(recording, crops, count, backbone)
            for draw in range(draws):
                update(len(scores), recording.name)
                scores.append(site.run(taught, seed + draw))
    table = bench.table(scores)
    console.say(f"{table.title}. {table.note}", "bold")
    console.table(table.header, table.rows)
