"""Changing the site file as its owner would, with the comments kept and the passwords in a file apart."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import tomlkit
from pydantic import AfterValidator
from tomlkit.items import Table

from edgeunidg.config import CameraConfig, Config, CropBox, RegionConfig, SiteConfig, ValueConfig
from edgeunidg.errors import UserError
from edgeunidg.exporters.live_format import FOLDER
from edgeunidg.fields import check_name
from edgeunidg.files import replacing, write_whole
from edgeunidg.runtime.groups import plan_groups
from edgeunidg.runtime.remote import DIGITS
from edgeunidg.runtime.site_file import parse_site, secrets_of
from edgeunidg.state.site import predictor_folder
from edgeunidg.streams.passwords import HIDDEN
from edgeunidg.streams.sinks.broker import locate
from edgeunidg.streams.text import read_text
from edgeunidg.studio.addresses import check_source, without_secrets

DEFAULTS = {"state": "state", "ask": True}
_NEW_FILE = """\
# Both `edgeunidg start` and `edgeunidg stream --config` run this file. The page keeps your comments.
state = "state"
ask = true
max-fps = 5
"""
Name = Annotated[str, AfterValidator(check_name)]


class Drawn(Config):
    """A region, as the page wants it to be."""

    name: Name
    was: str | None = None
    crop: CropBox = None
    """None leaves it as it is."""
    model: str
    """One of the known paths. Any other text stands for a new model, and is never written anywhere."""
    classes: list[str] = []  # noqa: RUF012


class Editor:
    """Nothing is written unless the result is a valid site. Whoever runs the site watches the file."""

    def __init__(self, path: Path, load: Callable[[], SiteConfig]) -> None:
        """`load` gives the site as it runs, with the flags and variables."""
        self.path, self._load, self._lock = path, load, threading.Lock()

    def model_files(self) -> list[str]:
        """Those that a region can be given, in the working folder."""
        files = [*Path().glob("*.safetensors"), *Path("models").glob("**/[!.]*.safetensors")]
        exports = [path.parent for pattern in ("*", "models/*") for path in Path().glob(f"{pattern}/{FOLDER}/")]
        return sorted(str(path) for path in (*files, *exports) if not {*path.parents} & {*exports})

    def set_camera(self, name: str | None, source: str, password: str | None, *, new: bool) -> None:
        check_source(source, password)
        with self._editing() as (site, secrets):
            if new:
                if "cameras" not in site and self._cameras():
                    raise UserError(f"{self.path} has one camera, at its top. Move that into a [cameras.NAME] table.")
                if name in self._cameras():
                    raise UserError(f"There is a camera called {name} already. Choose another name.")
                _below(site, "cameras")[name] = tomlkit.table()
            table = self._table(site, name)
            hidden = secrets if table is site else _below(_below(secrets, "cameras"), name, header=True)
            _set_address(table, hidden, "source", source, "camera-password", password)
            if hidden is not secrets and not hidden:
                del secrets["cameras"][name]

    def remove_camera(self, name: str | None) -> None:
        """Its models and examples stay on the disk."""
        with self._editing() as (site, secrets):
            if self._table(site, name) is site:
                raise UserError(f"This camera is at the top of {self.path}. Remove it there.")
            for document in (site, secrets):
                document.get("cameras", {}).pop(name, None)

    def set_regions(self, camera: str | None, regions: Sequence[Drawn]) -> None:
        if len({region.name.casefold() for region in regions}) < len(regions):
            raise UserError("Two regions have the same name. Rename one.")
        with self._editing() as (site, _):
            table, config = self._table(site, camera), self._cameras()[camera]
            now, tables = config.all_regions(), _below(table, "regions")
            kept = {region.was: region for region in regions if region.was in config.regions}
            models = self._models(camera, config, regions)
            for name in [name for name in tables if name not in kept]:
                del tables[name]
            for region in regions:
                if region.was is None or kept.get(region.was) is not region:
                    tables[f"/{region.name}"] = own = tomlkit.table()  # its name may still be another's
                    before, renamed = RegionConfig().under(config), True
                else:
                    own, before, renamed = tables[region.was], now[region.was], region.name != region.was
                _describe(own, region, models[region.model], before)
                if renamed:
                    _rename(own, [] if table is site else ["cameras", str(camera)], region.name, self.path)
            # One that is deleted and drawn again under its name keeps its place in a value.
            names = {region.name: region.name for region in regions if region not in kept.values()}
            _follow_regions(table.get("values", {}), names | {str(was): x.name for was, x in kept.items()})

    def set_value(
        self, camera: str | None, name: str, value: ValueConfig, untaught: Sequence[str] = (), *, new: bool
    ) -> None:
        """The `untaught` regions get the digits as their classes."""
        with self._editing() as (site, _):
            table = self._table(site, camera)
            tables = self._values(table, camera)
            if new and name in tables:
                raise UserError(f"There is a value called {name} already. Choose another name.")
            _describe_value(_below(tables, name, header=True), value)
            for region in untaught:
                if region not in table.get("regions", {}):
                    raise UserError(f"This camera takes {region} from the top of {self.path}. Give it classes there.")
                table["regions"][region]["classes"] = list(DIGITS)

    def remove_value(self, camera: str | None, name: str) -> None:
        """Its history stays on the disk."""
        with self._editing() as (site, _):
            if name not in (tables := self._values(self._table(site, camera), camera)):
                raise UserError("There is no such value any more. Load the page again.")
            del tables[name]

    def set_broker(self, address: str, password: str | None, *, teaching: bool) -> None:
        """An empty address turns it off. One with its password hidden keeps that."""
        with self._editing() as (site, secrets):
            if address:
                locate(address, password)
                address = address if "://" in address else f"mqtt://{address}"
            if password or address != without_secrets(self._load().mqtt or ""):
                _set_address(site, secrets, "mqtt", address, "mqtt-password", password)
            site["mqtt-discovery"], site["remote-teaching"] = bool(address), bool(address) and teaching

    def _cameras(self) -> dict[str | None, CameraConfig]:
        return {name: camera for name, camera in self._load().all_cameras().items() if camera.source}

    def _table(self, site: Any, camera: str | None) -> Any:
        if camera in site.get("cameras", {}):
            return site["cameras"][camera]
        if camera in self._cameras():
            return site
        raise UserError("There is no such camera any more. Load the page again.")

    def _values(self, table: Any, camera: str | None) -> Any:
        if "values" not in table and self._cameras()[camera].values:
            raise UserError(f"This camera takes its values from the top of {self.path}. Change them there.")
        return _below(table, "values")

    def _models(self, name: str | None, camera: CameraConfig, regions: Sequence[Drawn]) -> dict[str, Path | None]:
        """A new model is named after its first region, and never takes over an earlier one's file or examples."""
        models = {str(x.model or ""): x.model for x in camera.all_regions().values()}
        models |= {path: Path(path) for path in self.model_files()}
        for region in regions:
            number, folder = 1, name or "camera"
            while region.model not in models:
                stem, number = region.name + f"-{number}" * (number > 1), number + 1
                taken = any(path and path.stem.casefold() == stem.casefold() for path in models.values())
                if not (taken or (camera.state and predictor_folder(camera.state, folder, stem).exists())):
                    models[region.model] = Path("models", folder, f"{stem}.safetensors")
        return models

    @contextmanager
    def _editing(self) -> Iterator[tuple[Any, Any]]:
        with self._lock:
            self._load()  # a file that was broken by hand is for its owner to mend
            beside = secrets_of(self.path)
            before = read_text(self.path) if self.path.exists() else _NEW_FILE
            hidden = read_text(beside) if beside.exists() else ""
            site, secrets = tomlkit.parse(before), tomlkit.parse(hidden)
            yield site, secrets
            parsed = parse_site(after := _with_comments(site.as_string(), before), self.path)
            plan_groups(parsed.all_cameras(), parsed.state)
            if secrets.as_string() != hidden:
                with replacing(beside) as temporary:
                    temporary.touch(0o600)
                    temporary.write_text(secrets.as_string(), "utf-8")
            write_whole(self.path, after)


def _below(table: Any, key: str | None, *, header: bool = False) -> Any:
    if key not in table:
        table[key] = tomlkit.table(is_super_table=not header)
    return table[key]


def _set_address(table: Any, secrets: Any, key: str, address: str, password_key: str, password: str | None) -> None:
    """An earlier password is forgotten, so that it never goes to another host."""
    if HIDDEN in address and not password:
        raise UserError("The address has its password hidden. Type the password again.")
    address = address.replace(f":{HIDDEN}@", "@")
    shown = without_secrets(address)
    for place, name, value in (
        (table, key, shown),
        (table, password_key, None),
        (secrets, key, HIDDEN in shown and address),
        (secrets, password_key, password),
    ):
        if value:
            place[name] = value
        else:
            place.pop(name, None)


def _describe(table: Any, region: Drawn, model: Path | None, now: RegionConfig) -> None:
    """Only what differs is written."""
    if region.crop:
        table["crop"] = ",".join(f"{share:g}" for share in region.crop)
    if model != now.model:
        table["model"] = model.as_posix() if model else ""
    if tuple(region.classes) != now.classes:
        table["classes"] = region.classes


def _describe_value(table: Any, value: ValueConfig) -> None:
    """Only what differs is written."""
    wanted = value.model_dump(mode="json", exclude_defaults=True)
    for field in ValueConfig.model_fields:
        key = next((key for key in table if key.lower().replace("-", "_") == field), field.replace("_", "-"))
        if field not in wanted:
            table.pop(key, None)
        elif table.get(key) != wanted[field]:
            table[key] = wanted[field]


def _follow_regions(values: Any, names: Mapping[str, str]) -> None:
    """`names` has the new name of each region that is left. A count can spare any of its regions but the last."""
    for name, value in values.items():
        for key in [key for key in value if key.lower() in ("digits", "regions")]:
            before = list(map(str, value[key]))
            after = [names[region] for region in before if region in names]
            if len(after) < (len(before) if key.lower() == "digits" else 1):
                gone = next(region for region in before if region not in names)
                raise UserError(f"The value {name} needs the region {gone}. Delete or change that value first.")
            if after != before:
                value[key] = after


def _rename(table: Any, above: list[str], name: str, path: Path) -> None:
    """Only its heading changes, so it keeps its place among the comments."""
    if not isinstance(table, Table) or table.is_super_table():
        raise UserError(f"That region has no [heading] of its own in {path}. Rename it there.")
    table.display_name = ".".join(tomlkit.key(part).as_string() for part in (*above, "regions", name))


def _with_comments(text: str, before: str) -> str:
    """A table takes the comments within it and after it along when it is deleted. This puts them back."""
    lines, old = text.splitlines(), before.splitlines()
    for number, line in enumerate(old):
        if line.lstrip().startswith("#") and lines.count(line) < old.count(line):
            heading = next((later for later in old[number:] if later.lstrip().startswith("[") and later in lines), None)
            lines.insert(lines.index(heading) if heading else len(lines), line)
    return "\n".join(lines) + "\n"
