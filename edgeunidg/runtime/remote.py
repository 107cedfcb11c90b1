"""Teaching a running site from outside. HTTP and MQTT both come through here, as docs/api.md describes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from pydantic import StrictFloat, StrictInt, StrictStr

from edgeunidg.config import CameraConfig, Config, ValueConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.teaching.classes import called, spelt
from edgeunidg.teaching.commands import AddClass, DeleteClass, RenameClass, RestoreClass, Teach, Withdraw
from edgeunidg.teaching.corrections import contradicted
from edgeunidg.teaching.pictures import Picture
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.types import Example, Place

DIGITS = tuple("0123456789")


class Request(Config):
    camera: str | None = None
    region: str | None = None
    id: str | None = None
    frame: int | None = None
    label: StrictStr | StrictInt | None = None
    to: StrictStr | StrictInt | None = None
    merge: bool = True
    name: str | None = None
    reading: StrictStr | StrictInt | StrictFloat | None = None
    who: str | None = None

    def needed(self, field: str) -> Any:
        if (value := getattr(self, field)) is None:
            raise UserError(f'There is no {field}. Give one, such as {{"{field}": "open"}}.')
        return value


def control(runner: ModelRunner, command: str, request: Request) -> dict[str, Any]:
    """The commands that are about a model as a whole. The page sends these too."""
    match command:
        case "revert":
            return {"version": runner.versions.revert()}
        case "retrain":
            runner.retrainer.start()
            return {"started": True}
        case "add-class":
            runner.learner.do(AddClass(request.needed("label")))
        case "rename-class":
            runner.learner.do(RenameClass(request.needed("label"), request.needed("to"), request.merge))
        case "delete-class":
            runner.learner.do(DeleteClass(request.needed("label")))
        case "restore-class":
            runner.learner.do(RestoreClass(request.needed("label")))
    return {"classes": runner.learner.snapshot.classes}


def values_of_class(
    label: str, snapshot: Snapshot, regions: Collection[str | None], values: Mapping[str, ValueConfig]
) -> dict[str, ValueConfig]:
    """Those of a camera's values that rest on this class of these regions."""
    return {
        name: value
        for name, value in values.items()
        if any(region in regions for region in value.digits or value.regions or regions)
        and (label == called(value.count, snapshot.changes, snapshot.classes) if value.count else label in DIGITS)
    }


def spare_values(
    values: Mapping[str, ValueConfig],
    regions: Collection[str | None],
    runner: ModelRunner,
    command: str,
    request: Request,
) -> None:
    """A count follows its class under any name, but cannot do without it. A meter needs its digits as they are."""
    if command not in ("rename-class", "delete-class"):
        return
    label = spelt(str(request.needed("label")).strip(), runner.classes())
    for name, value in values_of_class(label, runner.learner.snapshot, regions, values).items():
        if value.digits or command == "delete-class":
            raise UserError(
                f"The value {value.name or name} needs the class {label!r}. Delete or change that value first."
            )


def set_reading(feed: Feed, name: str, request: Request) -> dict[str, Any]:
    if (reading := request.reading) is None:
        raise UserError('There is no reading. Give what the meter shows, such as {"reading": "1234.5"}.')
    text = np.format_float_positional(reading, trim="-") if isinstance(reading, float) else str(reading)
    return {"name": name, "reading": feed.values.set_reading(name, text, request.who)}


class SiteRemote:
    """A `Remote`. Any thread may call it."""

    def __init__(self, feeds: Sequence[Feed], cameras: Mapping[str | None, CameraConfig]) -> None:
        self._feeds, self._cameras = {feed.name: feed for feed in feeds}, cameras
        self._places = {
            (feed.name, region.name): region.runner
            for feed in feeds
            for region in feed.regions
            if region.runner.config.remote_teaching
        }

    def __call__(self, command: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        request = Request.of(fields)
        places = self._meant(request)
        runners = list(dict.fromkeys(places.values()))
        match command:
            case "teach":
                return self._teach(request, places)
            case "accept-view":
                return self._accept_view(places)
            case "set-reading":
                return self._set_reading(request)
            case "withdraw":
                if request.id is None:
                    raise UserError("There is no id. Give that of the example to withdraw.")
                return _described(_holder(request.id, runners).learner.do(Withdraw(request.id)).examples[0])
            case "questions":
                asked = [x for runner in runners for x in runner.learner.ask()]
                return {"questions": [{"id": x.id, **asdict(x.origin)} for x in asked if _is_at(x, request)]}
            case "examples":
                examples = [x for runner in runners for x in runner.learner.snapshot.examples.values()]
                return {"examples": [_described(x) for x in examples if _is_at(x, request)]}
        if len(runners) > 1:
            raise UserError("That could be for several models. Name a camera, or a region that uses the one you mean.")
        camera = next(iter(places))[0]
        sharing = [region.name for region in self._feeds[camera].regions if region.runner is runners[0]]
        spare_values(self._cameras[camera].values, sharing, runners[0], command, request)
        return control(runners[0], command, request)

    def picture(self, id: str) -> bytes:
        return _holder(id, list(self._meant(Request()).values())).learner.picture(id).png()

    def _meant(self, request: Request) -> dict[Place, ModelRunner]:
        places = {
            (camera, region): runner
            for (camera, region), runner in self._places.items()
            if request.camera in (None, camera) and request.region in (None, region)
        }
        if not places:
            name = "/".join(filter(None, (request.camera, request.region)))
            raise UserError(f"No camera or region {name!r} takes remote teaching. Check the name, and the site file.")
        return places

    def _accept_view(self, places: Mapping[Place, ModelRunner]) -> dict[str, Any]:
        view, *others = {self._feeds[camera].view for camera, _ in places}
        if others:
            raise UserError("That could be for several cameras. Name the one you mean.")
        lost = view.lost
        view.accept()
        return {"was_lost": lost}

    def _set_reading(self, request: Request) -> dict[str, Any]:
        meters = [
            (camera, name)
            for camera in self._feeds
            for name, value in self._cameras[camera].values.items()
            if value.digits and all((camera, region) in self._places for region in value.digits)
        ]
        meant = [
            (camera, name)
            for camera, name in meters
            if request.camera in (None, camera) and request.name in (None, name)
        ]
        if len(meant) > 1:
            raise UserError("That could be for several meters. Give the camera and the name.")
        if not meant:
            cure = suggest(request.name or "", [name for _, name in meters]) or " Check the name, and the site file."
            raise UserError(f"There is no such meter whose regions all take remote teaching.{cure}")
        ((camera, name),) = meant
        return set_reading(self._feeds[camera], name, request)

    def _teach(self, request: Request, places: Mapping[Place, ModelRunner]) -> dict[str, Any]:
        label = request.needed("label")
        if request.id is not None:
            learner = _holder(request.id, list(places.values())).learner
            picture = learner.find(request.id)
        elif len(places) > 1:
            raise UserError("That could be for several regions. Name the camera and the region.")
        else:
            (((_, region), runner),) = places.items()
            learner = runner.learner
            picture = learner.pool.frame(region, request.frame)
        done = learner.do(Teach(picture, label, request.who))
        taught = done.examples[0]
        corrected = contradicted(learner, taught, picture) if isinstance(picture, Picture) and not request.id else []
        if corrected:
            learner.do(*(Teach(example.id, taught.label, request.who) for example in corrected))
        return _described(taught) | {"new_class": bool(done.added), "corrected": [x.id for x in corrected]}


def _holder(id: str, runners: Sequence[ModelRunner]) -> ModelRunner:
    """If none has it, the first will say so."""
    return next((x for x in runners if id in x.learner.snapshot.examples or x.learner.pool.shown(id)), runners[0])


def _is_at(item: Picture | Example, request: Request) -> bool:
    return request.region in (None, item.origin.region)


def _described(example: Example) -> dict[str, Any]:
    return {"id": example.id, "label": example.label, "by_model": example.by_model, **asdict(example.origin)}
