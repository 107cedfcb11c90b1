"""Filling the tree of settings. The command line comes first, then the environment, and the file last."""

import logging
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from edgeunidg.cli.flags import flag
from edgeunidg.config import CameraConfig, Config, RegionConfig, SiteConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.streams.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

log = logging.getLogger(__name__)

_PREFIX = "EDGEUNIDG_"
_TABLES: dict[str, type[Config]] = {"cameras": CameraConfig, "regions": RegionConfig}
_OTHER_VARIABLES = ("EDGEUNIDG_CACHE", "EDGEUNIDG_CONFIG")
_SEE_HELP = " See `edgeunidg stream --help`."


class _Variables(BaseSettings, SiteConfig):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, enable_decoding=False)


def load(flags: Mapping[str, Any], path: Path | None) -> SiteConfig:
    variables = EnvSettingsSource(_Variables)
    site = SiteConfig.of(flags, flag).under(SiteConfig.of(variables(), lambda name: _PREFIX + name.upper()))
    if path is not None:
        site = site.under(read(path))
    site, passwords = _with_passwords(site)
    known = [*(_PREFIX + name.upper() for name in SiteConfig.model_fields), *passwords, *_OTHER_VARIABLES]
    for name in os.environ:
        if name.startswith(_PREFIX) and name not in known:
            log.warning("%s sets no option, and is ignored.%s", name, suggest(name, known))
    _say_what_is_overruled(site, flags)
    for key, camera in site.all_cameras().items():
        if camera.source is None:
            where = f"Give [cameras.{key}] a source in {path}" if site.cameras else "Give --source, or --config"
            raise UserError(f"There is no source. {where}.")
    return site


def read(path: Path) -> SiteConfig:
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not TOML: {error}. Put text in 'single quotes', and write true or false."
        ) from error
    if list(table) == ["stream"] and isinstance(table["stream"], dict):
        table = table["stream"]
    return SiteConfig.of(_as_typed(table, SiteConfig, path), lambda key: f"{path}: {_as_written(key)!r}")


def _as_written(key: str) -> str:
    tables, dot, name = key.rpartition(".")
    return tables + dot + name.replace("_", "-")


def _as_typed(table: dict[str, Any], kind: type[Config], path: Path, above: str = "") -> dict[str, Any]:
    """The values as text, so that they are judged as the command line's would be."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        name, where = key.lower().replace("-", "_"), f"{path}: {above + key!r}"
        if name not in kind.model_fields:
            keys = [known.replace("_", "-") for known in kind.model_fields]
            if name in SiteConfig.model_fields:
                raise UserError(f"{where} cannot be set in this table. Move it up, above the table's heading.")
            raise UserError(f"{where} is no option.{suggest(key, keys) or _SEE_HELP}")
        if name in values:
            raise UserError(f"{where} is set twice. Keep one.")
        annotation = kind.model_fields[name].annotation
        if name in _TABLES:
            if not (isinstance(value, dict) and all(isinstance(x, dict) for x in value.values())):
                raise UserError(f"{where} takes a table for each, with its name: [{above}{key}.NAME].")
            values[name] = {own: _as_typed(x, _TABLES[name], path, f"{above}{key}.{own}.") for own, x in value.items()}
        elif name == "crop" and isinstance(value, list):
            values[name] = ",".join(map(str, value))
        elif isinstance(value, dict | list) or (isinstance(value, bool) and annotation is not bool):
            raise UserError(f"{where} takes one value, as on the command line.{_SEE_HELP}")
        elif text := str(value):
            values[name] = Path(text).expanduser() if annotation == Path | None and text.startswith("~/") else text
    return values


def _with_passwords(site: SiteConfig) -> tuple[SiteConfig, list[str]]:
    """Each camera may have a variable of its own. Returns their names too."""
    names = {name: f"{_PREFIX}CAMERA_PASSWORD_{re.sub(r'[^A-Z0-9]', '_', name.upper())}" for name in site.cameras}
    cameras = dict(site.cameras)
    for name, variable in names.items():
        if password := os.environ.get(variable):
            if list(names.values()).count(variable) > 1:
                raise UserError(f"{variable} could be meant for several cameras. Rename {name}.")
            cameras[name] = cameras[name].model_copy(update={"camera_password": password})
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
