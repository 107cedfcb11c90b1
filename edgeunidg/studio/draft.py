"""An edit's changes, made to the text of the site file and of its passwords. Nothing is written here."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from edgeunidg.addresses import Address, as_address
from edgeunidg.config import CameraConfig, RegionConfig, SiteConfig, ValueConfig, ValueSettings
from edgeunidg.errors import Conflict, UserError, about_field
from edgeunidg.secret import HIDDEN, Secret, revealed
from edgeunidg.state.ids import Id
from edgeunidg.streams.sinks.broker import locate
from edgeunidg.streams.sinks.device_classes import check_device_class
from edgeunidg.studio import changes as do
from edgeunidg.studio.addresses import check_source, same_server
from edgeunidg.studio.document import Document, Keys
from edgeunidg.studio.model_choice import ModelChoice
from edgeunidg.studio.turning import turned_crops
from edgeunidg.types import Box, Place

if TYPE_CHECKING:
    from edgeunidg.studio.running import Running

Thing = TypeVar("Thing", CameraConfig, RegionConfig, ValueConfig)
_MEANWHILE = "meanwhile, in another tab or in the site file. Look at it as it is now, and try again."
_LONGEST_ID = 60  # bytes


class Draft:
    def __init__(
        self, file: Document, secrets: Document, site: SiteConfig, running: "Running", used: Collection[Id]
    ) -> None:
        """`site` is what the files now give. No new id is one of those `used`."""
        self._file, self._secrets, self._site, self._running = file, secrets, site, running
        self._models = ModelChoice(file, site, running.models)
        self.remounted: dict[Path, int] = {}
        """The state folders whose pictures must not follow their camera's `turn`, with its change."""
        self.cameras = {id: camera for id, camera in site.all_cameras().items() if camera.source}
        """As they were before."""
        self._used = {(camera.casefold(), id.casefold()) for camera, id in used}
        self._causes: dict[Place, int] = {}
        self._number = 0

    def apply(self, number: int, change: do.Change) -> str | None:
        """Returns the id of what it has changed."""
        self._number = number
        with blamed_on(number):
            match change:
                case do.SetBroker():
                    self._set_broker(change)
                    return None
                case do.AddCamera():
                    return self._add_camera(change)
                case do.ChangeCamera() | do.DeleteCamera():
                    self._change_camera(change)
                    return change.camera
                case do.AddRegion() | do.ChangeRegion():
                    return self._set_region(change)
                case do.AddValue() | do.ChangeValue():
                    return self._set_value(change)
                case do.DeleteRegion():
                    return self._delete(change, "regions", change.region)
                case do.DeleteValue():
                    return self._delete(change, "values", change.value)

    def finish(self) -> None:
        """What can be judged only once all the changes are made, as they may swap names or replace a region."""
        self._models.keep_folders()
        cameras = self._file.get(("cameras",)) or {}
        self._check_names({(id, None): self._name(("cameras", id)) for id in cameras}, "camera")
        for camera in dict.fromkeys(camera for camera, id in self._causes if id):
            if camera in cameras or not self._site.cameras:
                at = self._keys(camera)
                own = [(*at, kind, id) for kind in ("regions", "values") for id in self._file.get((*at, kind)) or ()]
                self._check_names({(camera, keys[-1]): self._name(keys) for keys in own}, "region or value")
                self._follow_regions(camera)

    def cause(self, camera: str | None, *ids: str | None) -> int | None:
        """The last change that was about any of these, or else about anything of their camera."""
        own = {id: number for (other, id), number in self._causes.items() if other == camera}
        return max([own[id] for id in ids if id in own] or own.values(), default=None)

    def set_classes(self, camera: str | None, region: str, classes: Sequence[str]) -> None:
        self._file.set((*self._tables(camera, "regions"), region, "classes"), list(classes))

    def _keys(self, camera: str | None) -> Keys:
        if camera and self._file.get(("cameras", camera)) is not None:
            return "cameras", camera
        if camera in self.cameras and not self._site.cameras:
            return ()
        raise Conflict(f"This camera has been deleted {_MEANWHILE}", field="camera")

    def _add_camera(self, change: do.AddCamera) -> str:
        if self.cameras and not self._site.cameras:
            raise UserError("The site file has one camera, at its top. Move that into a [cameras.NAME] table.")
        taken = {camera for camera, _ in self._used}
        id = _new_id(change, "camera", self._file.get(("cameras",)) or (), taken)
        self._file.set(at := ("cameras", id), {})
        self._set_name(at, (id, None), change.name)
        self._set_source(at, change.source, change.password)
        self._set_turn(at, change.turn)
        return id

    def _change_camera(self, change: do.ChangeCamera | do.DeleteCamera) -> None:
        at = self._keys(change.camera)
        _check_revision(self.cameras.get(change.camera), change.camera, change.revision)
        if isinstance(change, do.ChangeCamera):
            self._set_name(at, (change.camera, None), change.name)
            self._turn_camera(at, change)
            if change.source is not None:
                self._set_source(at, change.source, change.password)
            elif change.password:
                raise UserError("Give the camera's address along with its password.", field="source")
            self._set_fingerprint(at, change)
        elif not at:
            raise UserError("This camera is at the top of the site file. Remove it there.")
        else:
            for document in (self._file, self._secrets):
                document.set(at, None)
                document.prune(("cameras",))

    def _set_turn(self, at: Keys, turn: int | None) -> None:
        if turn is not None:
            self._file.set((*at, "turn"), None if turn == (self._site.turn if at else 0) else turn)

    def _turn_camera(self, at: Keys, change: do.ChangeCamera) -> None:
        camera = self.cameras.get(change.camera, CameraConfig())
        if change.turn in (None, camera.turn):
            return
        self._set_turn(at, change.turn)
        degrees = ((change.turn or 0) - camera.turn) % 360
        if change.remounted:
            states = (model.config.state for model in self._running.models_of(change.camera))
            self.remounted |= dict.fromkeys(filter(None, states), degrees)
            return
        for region, crop in turned_crops(change.camera, camera, self._running, degrees).items():
            self._set_crop((*self._tables(change.camera, "regions"), region) if region else at, crop)

    def _set_crop(self, at: Keys, crop: Box) -> None:
        self._file.set((*at, "crop"), ",".join(f"{number:.10g}" for number in crop))

    def _set_source(self, at: Keys, source: Secret, password: Secret | None) -> None:
        source = as_address(revealed(source).strip())
        with about_field("source"):
            check_source(source, password)
        self._set_address(at, "source", source, "camera-password", password)
        if at:
            self._secrets.prune(at)
            self._secrets.prune(("cameras",))

    def _set_fingerprint(self, at: Keys, change: do.ChangeCamera) -> None:
        before = self.cameras.get(change.camera, CameraConfig()).source
        if change.fingerprint:
            if not revealed(change.source or before).strip().lower().startswith(("rtsps://", "https://")):
                raise UserError("Only an rtsps:// or https:// address has a certificate. Change the address first.")
            self._file.set((*at, "camera-fingerprint"), change.fingerprint)
        elif change.source and before and not same_server(change.source, before):
            self._file.set((*at, "camera-fingerprint"), None)

    def _set_broker(self, change: do.SetBroker) -> None:
        if change.revision not in (None, self._site.broker_revision()):
            raise Conflict(f"The broker has been changed {_MEANWHILE}")
        typed = revealed(change.address).strip()
        address = as_address(typed if "://" in typed or not typed else f"mqtt://{typed}")
        if change.password or typed != str(self._site.mqtt or ""):
            if address:
                with about_field("address"):
                    locate(address, change.password)
            self._set_address((), "mqtt", address, "mqtt-password", change.password)
        self._file.set(("mqtt-discovery",), bool(address))
        self._file.set(("remote-teaching",), bool(address) and change.teaching)

    def _set_address(self, at: Keys, key: str, address: Secret, password_key: str, password: Secret | None) -> None:
        """An earlier password is forgotten, so that it never goes to another host."""
        parts = Address.parse(address)
        if HIDDEN in parts.user or HIDDEN in parts.place:
            field = "source" if key == "source" else "address"
            raise UserError("A part of the address is hidden. Type the whole address again.", field=field)
        if Secret(HIDDEN) in parts.passwords:
            if not password:
                raise UserError("The address has its password hidden. Type the password again.", field="password")
            address = as_address(revealed(address).replace(f":{HIDDEN}@", "@"))
        shown = str(address)
        self._file.set((*at, key), shown or None)
        self._file.set((*at, password_key), None)
        self._secrets.set((*at, key), revealed(address) if HIDDEN in shown else None)
        self._secrets.set((*at, password_key), revealed(password) or None)

    def _set_region(self, change: do.AddRegion | do.ChangeRegion) -> str:
        if isinstance(change, do.ChangeRegion):
            at = self._find(change, "regions", change.region)
        else:
            at = self._add(change, "regions")
            like = self._file.get((*at[:-1], change.like), at_first=True) if change.like else {}
            if like is None:
                raise Conflict(f"The region to copy has been deleted {_MEANWHILE}", field="like")
            for key, value in like.items():
                self._file.set((*at, key), value)
            self._models.copy(at, (*at[:-1], change.like or ""))
        self._set_name(at, (change.camera, at[-1]), change.name)
        if change.crop:
            self._set_crop(at, change.crop)
        self._models.choose(change.camera, at, change.model, change.classes)
        if change.descriptions is not None:
            self._models.describe(change.camera, at, change.descriptions)
        return at[-1]

    def _set_value(self, change: do.AddValue | do.ChangeValue) -> str:
        check_device_class(change)
        if isinstance(change, do.AddValue):
            at = self._add(change, "values")
        else:
            at = self._find(change, "values", change.value)
        self._set_name(at, (change.camera, at[-1]), change.name)
        wanted = change.model_dump(mode="json", exclude_defaults=True)
        if change.count:
            wanted["count"] = self._models.class_key(change.camera, change.count)
        for key in ValueSettings.model_fields:
            self._file.set((*at, key), wanted.get(key))
        regions = self._file.get((*at[:-2], "regions")) or self._site.regions
        for key in ("digits", "regions"):
            for region in wanted.get(key, ()):
                if region not in regions:
                    raise UserError(f"This camera has no region {region!r}. Choose another.", field=key)
                if wanted[key].count(region) > 1:
                    raise UserError("A region is chosen twice. Choose each only once.", field=key)
        return at[-1]

    def _delete(self, change: do.DeleteRegion | do.DeleteValue, kind: str, id: str) -> str:
        self._file.set(at := self._find(change, kind, id), None)
        if len(at) == 2 or not getattr(self._site, kind):  # or the camera would get those at the top
            self._file.prune(at[:-1])
        self._causes[change.camera, id] = self._number
        return id

    def _add(self, change: do.AddRegion | do.AddValue, kind: str) -> Keys:
        at = self._tables(change.camera, kind)
        present = [id for own in ("regions", "values") for id in self._file.get((*at[:-1], own)) or ()]
        taken = {id for camera, id in self._used if camera == (change.camera or "camera").casefold()}
        at = (*at, _new_id(change, kind.removesuffix("s"), present, taken))
        self._file.set(at, {})
        return at

    def _find(self, change: Any, kind: str, id: str) -> Keys:
        at, what = (*self._tables(change.camera, kind), id), kind.removesuffix("s")
        if self._file.get(at) is None:
            raise Conflict(f"This {what} has been deleted {_MEANWHILE}", field=what)
        if camera := self.cameras.get(change.camera):
            things: Any = camera.values if kind == "values" else camera.all_regions()
            _check_revision(things.get(id), id, change.revision)
        return at

    def _tables(self, camera: str | None, kind: str) -> Keys:
        at = (*self._keys(camera), kind)
        if len(at) > 1 and getattr(self._site, kind) and self._file.get(at) is None:
            raise UserError(f"This camera takes its {kind} from the top of the site file. Change them there.")
        return at

    def _set_name(self, at: Keys, place: Place, name: str | None) -> None:
        self._causes[place] = self._number
        if name is not None:
            self._file.set((*at, "name"), None if at[-1:] == (name,) else name)

    def _name(self, at: Keys) -> str:
        return str(self._file.get((*at, "name")) or at[-1])

    def _check_names(self, names: dict[Place, str], what: str) -> None:
        folded = [name.casefold() for name in names.values()]
        twins = [place for place, name in names.items() if folded.count(name.casefold()) > 1 and place in self._causes]
        if twins:
            last = max(twins, key=self._causes.__getitem__)
            with blamed_on(self._causes[last]):
                raise UserError(f"Another {what} is called {names[last]} already. Choose another name.", field="name")

    def _follow_regions(self, camera: str | None) -> None:
        """A count can spare any of its regions but the last."""
        at, before = self._keys(camera), self.cameras.get(camera, CameraConfig())
        gone = [id for id in before.regions if (camera, id) in self._causes and not self._has_region(at, id)]
        for id in self._file.get((*at, "values")) or ():
            for key in ("digits", "regions"):
                named = list(map(str, self._file.get(keys := (*at, "values", id, key)) or ()))
                if lost := [region for region in named if region in gone]:
                    if key == "digits" or lost == named:
                        value, region = self._name(keys[:-1]), before.regions[lost[0]].name or lost[0]
                        with blamed_on(self._causes[camera, lost[0]]):
                            raise UserError(f"The value {value} needs {region}. Delete or change that value first.")
                    self._file.set(keys, [region for region in named if region not in lost])

    def _has_region(self, at: Keys, id: str) -> bool:
        return self._file.get((*at, "regions", id)) is not None


@contextmanager
def blamed_on(number: int | None) -> Iterator[None]:
    """Within this, an error is about that change of the edit."""
    try:
        yield
    except UserError as error:
        if number is not None:
            error.field = f"changes.{number}" + (f".{error.field}" if error.field else "")
        raise


def _check_revision(thing: Thing | None, id: str | None, revision: str | None) -> None:
    if thing and revision not in (None, thing.revision()):
        raise Conflict(f"{thing.name or id or 'The camera'} has been changed {_MEANWHILE}")


def _new_id(
    change: do.AddCamera | do.AddRegion | do.AddValue, kind: str, present: Collection[str], used: set[str]
) -> str:
    """It reads like the name, so that its topics do."""
    now = {id.casefold() for id in present}
    if change.id:
        if change.id.casefold() in now:
            raise UserError(f"There is something called {change.id} already. Choose another name.", field="name")
        return change.id
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", change.name).lower())
    stem = "-".join(words).encode()[:_LONGEST_ID].decode(errors="ignore") or kind
    return next(id for n in count(1) if (id := stem if n == 1 else f"{stem}-{n}").casefold() not in now | used)
