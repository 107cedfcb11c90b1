"""`edgeunidg start`"""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from edgeunidg.cli.flags import with_every_setting
from edgeunidg.cli.stopping import stop_requests


@with_every_setting
def run(
    config: Annotated[
        Path, Option(metavar="TOML", envvar="EDGEUNIDG_CONFIG", help="The site file. The page makes it if it is new.")
    ] = Path("site.toml"),
    **flags: Any,
) -> None:
    """Set up cameras, label and watch, all in the browser."""
    from edgeunidg.cli.supervisor import Supervisor

    given = {name: value for name, value in flags.items() if value is not None}
    with closing(Supervisor(given, config)) as supervisor, stop_requests(supervisor.stop):
        supervisor.run()
