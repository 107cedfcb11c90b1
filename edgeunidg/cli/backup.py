"""`edgeunidg backup` and `edgeunidg restore`"""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edgeunidg.cli import console
from edgeunidg.config import SiteConfig
from edgeunidg.errors import UserError, first_line

SiteFile = Annotated[Path, Option(metavar="TOML", envvar="EDGEUNIDG_CONFIG", help="The site file.")]
State = Annotated[Path | None, Option(metavar="DIR", help="The state, if the site is run with this option.")]


def backup(
    out: Annotated[Path | None, Option(metavar="ZIP", help="[default: edgeunidg-DATE-TIME.zip]")] = None,
    config: SiteFile = Path("site.toml"),
    state: State = None,
    secrets: Annotated[bool, Option("--secrets", help="Include the passwords and the token.")] = False,
) -> None:
    """Put the site file, models, examples, state and history into one file. The site may go on running."""
    from edgeunidg.files import check_writable, replacing
    from edgeunidg.studio.backup.archive import default_name
    from edgeunidg.studio.backup.saving import back_up

    out, site = out or Path(default_name()), _load(config, state)
    if out.suffix.lower() != ".zip":
        raise UserError(f"--out is {out}. A backup is a zip archive, so give a name that ends in .zip.")
    check_writable(out)
    with replacing(out) as temporary:
        temporary.touch(0o600)
        with temporary.open("wb") as file:
            left_out = back_up(config, site, file, secrets=secrets)
    console.say(f"Wrote {out}, {out.stat().st_size / 1e6:.1f} MB.")
    if left_out:
        console.say(f"It lacks the secrets of {', '.join(left_out)}. --secrets would include them.")


def restore(
    backup: Annotated[Path, Argument(metavar="ZIP", help="A backup.", show_default=False)],
    config: SiteFile = Path("site.toml"),
    state: State = None,
) -> None:
    """Put a backup in the place of the site in this folder. What is there now is moved aside."""
    from edgeunidg.studio.backup import restoring
    from edgeunidg.studio.backup.archive import STATE

    try:
        site = _load(config, state)
    except UserError:  # there is no site yet, or it is broken
        site = _load(None, state)
    try:
        file = backup.open("rb")
    except OSError as error:
        raise UserError(f"Cannot read {backup}: {first_line(error)}. Check the path.") from error
    with file:
        done = restoring.restore(file, config, site.state or STATE)
    console.say(f"Restored the site as it was on {time.strftime('%Y-%m-%d at %H:%M', time.localtime(done.time))}.")
    if done.earlier:
        console.say(f"What it replaced is in {done.earlier}.")
    if done.missing:
        console.say(f"The backup has no secrets. Give them again for {', '.join(done.missing)}.", "yellow")


def _load(config: Path | None, state: Path | None) -> SiteConfig:
    """As `start` would run it."""
    from edgeunidg.cli import settings
    from edgeunidg.studio.editing import DEFAULTS

    return settings.load({"state": state} if state else {}, config, may_be_empty=True).under(SiteConfig.of(DEFAULTS))
