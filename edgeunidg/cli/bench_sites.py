"""`edgeunidg bench sites`"""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.cli.flags import described
from edgeunidg.cli.options import Seed
from edgeunidg.files import check_writable


def run(
    sites: Annotated[
        list[Path],
        Argument(
            metavar="SITE...", help="Folders of pictures or videos, each with a CSV of its name, or their parent."
        ),
    ],
    regions: Annotated[
        Path | None, Option(metavar="CSV|TOML", help="The videos' crops: region,x,y,width,height, or a site file.")
    ] = None,
    describe: Annotated[
        Path | None, Option(metavar="TOML", help="Give no labels, but these descriptions, with a table for each site.")
    ] = None,
    pairs: Annotated[
        bool, Option(help="Take class folders, and shuffle each two of their classes into a site.")
    ] = False,
    draws: Annotated[int, Option(min=1, help="How often the first labels are drawn anew.")] = 3,
    frigate: Annotated[bool, Option(help="Give Frigate's recipe the same labels. It needs the full install.")] = True,
    cost: Annotated[bool, Option(help="Measure the time and memory of teaching, on the first site's pictures.")] = True,
    backbone: Annotated[str | None, described("backbone")] = None,
    out: Annotated[Path, Option(metavar="DIR", help="For the report.")] = Path("runs/sites"),
    seed: Seed = 0,
) -> None:
    """Score learning from a few labels, with no model, on real sites."""
    from edgeunidg.bench.sites import from_nothing, from_words
    from edgeunidg.bench.sites.cost import measure_cost
    from edgeunidg.bench.sites.recordings import find_pairs, find_sites, read_crops

    check_writable(out / "sites.json")
    recordings, crops = find_pairs(sites) if pairs else find_sites(sites), read_crops(regions)
    setup = {"sites": list(map(str, sites)), "regions": regions and str(regions), "backbone": backbone, "seed": seed}
    if describe:
        configs, found = from_words.read_descriptions(describe, [x.name for x in recordings]), []
        with console.progress(len(recordings)) as update:
            for done, recording in enumerate(recordings):
                update(done, recording.name)
                site = from_nothing.Site(recording, crops, backbone, frigate=False)
                found.append(from_words.score(site, configs[recording.name], seed))
        table = from_words.write_report(found, setup | {"describe": {k: x.described for k, x in configs.items()}}, out)
        console.table(table.header, table.rows)
        return console.say(f"In {out}: words.md and words.json.")
    if frigate and not find_spec("torch"):
        frigate = False
        console.say("Frigate's recipe needs the full install, and is left out.")
    scores, costs = list[from_nothing.Score](), None
    with console.progress(len(recordings) * draws) as update:
        for recording in recordings:
            update(len(scores), f"reading {recording.name}")
            site = from_nothing.Site(recording, crops, backbone, frigate=frigate)
            for draw in range(draws):
                update(len(scores), recording.name)
                scores.append(site.run(seed + draw))
            if cost and not costs:
                update(len(scores), "measuring time and memory")
                costs = measure_cost(site.pictures, backbone)
    for table in from_nothing.write_report(scores, costs, setup | {"draws": draws}, out):
        console.say(f"{table.title}. {table.note}", "bold")
        console.table(table.header, table.rows)
    console.say(f"In {out}: sites.md and sites.json.")
