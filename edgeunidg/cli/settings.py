"""Filling the tree of settings. The command line comes first, then the environment, and the file last."""

import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from edgeunidg.cli.flags import flag
from edgeunidg.config import Config, SiteConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.options import NO_ROTATE
from edgeunidg.runtime.site_file import read_site
from edgeunidg.secret import Secret

log = logging.getLogger(__name__)

_PREFIX = "EDGEUNIDG_"
_OTHER_VARIABLES = ("EDGEUNIDG_CACHE", "EDGEUNIDG_CONFIG")


class _Variables(BaseSettings, SiteConfig):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, enable_decoding=False)


def load(flags: Mapping[str, Any], path: Path | None, *, may_be_empty: bool = False) -> SiteConfig:
    return complete(flags, read_site(path) if path else SiteConfig(), path, may_be_empty=may_be_empty)


def complete(
    flags: Mapping[str, Any], written: SiteConfig, path: Path | None, *, may_be_empty: bool = False
) -> SiteConfig:
    """From what is `written` in the site file at that path."""
    variables = EnvSettingsSource(_Variables)
    site = SiteConfig.of(flags, flag).under(SiteConfig.of(variables(), lambda name: _PREFIX + name.upper()))
    site, passwords = _with_passwords(site.under(written))
    known = [*(_PREFIX + name.upper() for name in SiteConfig.model_fields), *passwords, *_OTHER_VARIABLES]
    if os.environ.get(_PREFIX + "ROTATE"):
        raise UserError(f"{_PREFIX}ROTATE {NO_ROTATE}")
    for name in os.environ:
        if name.startswith(_PREFIX) and name not in known:
            log.warning("%s sets no option, and is ignored.%s", name, suggest(name, known))
    _say_what_is_overruled(site, flags)
    for key, camera in site.all_cameras().items():
        if camera.source is None and (key or not may_be_empty):
            where = f"Give [cameras.{key}] a source in {path}" if site.cameras else "Give --source, or --config"
            raise UserError(f"There is no source. {where}.")
    return site


def _with_passwords(site: SiteConfig) -> tuple[SiteConfig, list[str]]:
    """Each camera may have a variable of its own. Returns their names too."""
    names = {name: f"{_PREFIX}CAMERA_PASSWORD_{re.sub(r'[^A-Z0-9]', '_', name.upper())}" for name in site.cameras}
    cameras = dict(site.cameras)
    for name, variable in names.items():
        if password := os.environ.get(variable):
            if list(names.values()).count(variable) > 1:
                raise UserError(f"{variable} could be meant for several cameras. Rename {name}.")
            cameras[name] = cameras[name].model_copy(update={"camera_password": Secret(password)})
    return site.model_copy(update={"cameras": cameras}), list(names.values())


def _say_what_is_overruled(site: SiteConfig, flags: Mapping[str, Any]) -> None:
    """A flag is only a default for the tables."""
    tables: dict[str, Config] = {**site.regions, **site.cameras}
    tables |= {f"{name}/{key}": x for name, camera in site.cameras.items() for key, x in camera.regions.items()}
    for name in flags:
        if own := [key for key, table in tables.items() if name in table.model_fields_set]:
            others = f" and {len(own) - 1} more" * (len(own) > 1)
            log.warning("%s does not apply to %s%s, for which the site file sets its own.", flag(name), own[0], others)
    if "source" not in flags and site.source and site.cameras and all(x.source for x in site.cameras.values()):
        log.warning("The source outside the cameras' tables is not used, as each camera has its own.")
