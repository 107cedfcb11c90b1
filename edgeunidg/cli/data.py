"""`edgeunidg data`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.errors import UserError


def run(
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME]...", help="PACS, VLCS, OfficeHome, TerraIncognita or DomainNet.", show_default=False),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="The folder that holds the datasets.")] = Path("data"),
) -> None:
    """Fetch and check DomainBed's datasets. Without a name, say which are there."""
    from edgeunidg.bench.domainbed.catalogue import CATALOGUE, find_known
    from edgeunidg.bench.domainbed.fetching import by_hand, fetch, problems

    failed = []
    for known in [find_known(name) for name in names or ()] or CATALOGUE:
        folder, title = out / known.folder, f"{known.name} ({known.credit})"
        try:
            if folder.exists():
                if wrong := problems(known, folder):
                    raise UserError(f"{folder} is not whole: {wrong}. Move it away, and get it again.")
            elif known.hub is None:
                raise UserError(by_hand(known, out))
            elif not names:
                raise UserError(f"Not here. `edgeunidg data {known.name}` fetches it from {known.hub}.")
            else:
                with console.progress(None) as update:
                    fetch(known, out, lambda done, total: update(done, f"{done} of {total} files are done"))
            console.say(f"{title}: {sum(known.images.values()):,} images in {folder}.")
        except UserError as error:
            console.say(f"{title}: {error}", "yellow")
            failed.append(known.name)
    if names and failed:
        raise UserError(f"Not ready: {', '.join(failed)}.")
