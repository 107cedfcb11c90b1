"""Reading a site file, and the file of passwords beside it."""

import logging
import sys
from collections.abc import Callable, Set
from pathlib import Path
from typing import Any

from edgeunidg.config import CameraConfig, Config, RegionConfig, SiteConfig, ValueConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.options import NO_ROTATE, takes_a_number
from edgeunidg.secret import HIDDEN, Secret, revealed
from edgeunidg.streams.sinks.device_classes import check_device_class
from edgeunidg.streams.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

log = logging.getLogger(__name__)

_TABLES: dict[str, type[Config]] = {"cameras": CameraConfig, "regions": RegionConfig, "values": ValueConfig}
_SEE_HELP = " See `edgeunidg stream --help`."


class _Float(float):
    """It remembers how it was written, as a password or a name such as 1.50 is no number."""

    def __init__(self, text: str) -> None:
        self.text = text


def secrets_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.secrets.toml")


def read_site(path: Path) -> SiteConfig:
    beside = secrets_of(path)
    return parse_site(read_text(path), path, read_text(beside) if beside.is_file() else "")


def parse_site(text: str, path: Path, hidden: str = "") -> SiteConfig:
    """`hidden` is the text of the file of passwords."""
    site = _parse(text, path)
    if not hidden:
        return site
    secrets = _parse(hidden, secrets_of(path))
    for name in secrets.cameras.keys() - site.cameras.keys():
        log.warning("%s has a camera %r, which %s lacks.%s", secrets_of(path), name, path, suggest(name, site.cameras))
    cameras = {name: _filled(camera, secrets.cameras.get(name)) for name, camera in site.cameras.items()}
    return _filled(site, secrets).model_copy(update={"cameras": cameras})


def _filled(own: Any, secrets: Config | None) -> Any:
    """A secret fills a key that is unset, or in which a part is hidden. That part of a URL then stays hidden."""
    given = secrets.given() if secrets else {}
    filled = {}
    for name in given.keys() - _TABLES.keys():
        written = getattr(own, name)
        if name not in own.model_fields_set:
            filled[name] = given[name]
        elif HIDDEN in revealed(written):
            is_url = isinstance(written, Secret) and "://" in str(written)
            filled[name] = Secret(revealed(given[name]), str(written)) if is_url else given[name]
    return own.model_copy(update=filled)


def parse_toml(text: str, path: Path, parse_float: Callable[[str], Any] = float) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{path} is not TOML: {error}. Put text in 'single quotes', and write true or false."
        ) from error


def _parse(text: str, path: Path) -> SiteConfig:
    table = _as_typed(parse_toml(text, path, _Float), SiteConfig, path)
    site = SiteConfig.of(table, lambda key: f"{path}: {_as_written(key)!r}")
    for name, camera in site.all_cameras().items():
        camera.check_values(where := f"cameras.{name}." if site.cameras else "")
        for key, value in camera.values.items():
            check_device_class(value, f"{where}values.{key}.")
    return site


def _as_written(key: str) -> str:
    tables, dot, name = key.rpartition(".")
    return tables + dot + name.replace("_", "-")


def _as_typed(
    table: dict[str, Any], kind: type[Config], path: Path, above: str = "", inherited: Set[str] = frozenset()
) -> dict[str, Any]:
    """The values as text, so that they are judged as the command line's would be. `inherited` are set above."""
    values: dict[str, Any] = {}
    passed_down = {*inherited, *(key.lower().replace("-", "_") for key, x in table.items() if x != "")} - {"name"}
    for key, value in table.items():
        name, where = key.lower().replace("-", "_"), f"{path}: {above + key!r}"
        if name == "rotate":
            raise UserError(f"{where} {NO_ROTATE}")
        if name not in kind.model_fields:
            keys = [known.replace("_", "-") for known in kind.model_fields]
            if name in SiteConfig.model_fields and kind is not ValueConfig:
                raise UserError(f"{where} cannot be set in this table. Move it up, above the table's heading.")
            raise UserError(f"{where} is no option.{suggest(key, keys) or _SEE_HELP}")
        if name in values:
            raise UserError(f"{where} is set twice. Keep one.")
        annotation = kind.model_fields[name].annotation
        if kind is ValueConfig and name in ("digits", "regions"):
            if not (isinstance(value, list) and value):
                raise UserError(f'{where} takes a list of regions, such as ["d0", "d1"].')
            values[name] = list(map(str, value))
        elif name in _TABLES:
            if not (isinstance(value, dict) and all(isinstance(x, dict) for x in value.values())):
                raise UserError(f"{where} takes a table for each, with its name: [{above}{key}.NAME].")
            values[name] = {
                own: _as_typed(x, _TABLES[name], path, f"{above}{key}.{own}.", passed_down) for own, x in value.items()
            }
        elif name in ("crop", "levels") and isinstance(value, list):
            values[name] = ",".join(map(str, value))
        elif name == "classes" and isinstance(value, list | dict):
            values[name] = value
        elif isinstance(value, dict | list) or (isinstance(value, bool) and annotation is not bool):
            raise UserError(f"{where} takes one value, as on the command line.{_SEE_HELP}")
        elif text := str(value):
            values[name] = value.text if isinstance(value, _Float) and not takes_a_number(annotation) else text
        elif name in inherited:
            raise UserError(
                f"{where} is empty, which does not undo the one above. Delete it to use that one, or move that one "
                "into the tables that need it."
            )
    return values
