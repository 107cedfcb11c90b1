"""Teaching a running site from outside. HTTP and MQTT both come through here, as docs/teaching.md describes."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from pydantic import StrictInt, StrictStr

from edgeunidg.config import Config
from edgeunidg.errors import UserError
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Example, Place


class _Request(Config):
    camera: str | None = None
    region: str | None = None
    id: str | None = None
    frame: int | None = None
    label: StrictStr | StrictInt | None = None
    who: str | None = None


class Commands:
    """A `Remote`. Any thread may call it."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._places = {
            (feed.name, region.name): region.runner
            for feed in feeds
            for region in feed.regions
            if region.runner.teacher.remote
        }

    def __call__(self, command: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        request = _Request.of(fields)
        places = self._meant(request)
        runners = list(dict.fromkeys(places.values()))
        match command:
            case "teach" | "withdraw":
                return _described(self._teach(request, places) if command == "teach" else _withdraw(request, runners))
            case "questions":
                asked = [x for runner in runners for x in runner.teacher.questions()]
                return {"questions": [{"id": x.id, **asdict(x.origin)} for x in asked if _is_at(x, request)]}
            case "examples":
                examples = [x for runner in runners for x in runner.teacher.examples()[0]]
                return {"examples": [_described(x) for x in examples if _is_at(x, request)]}
        runner, *others = runners
        if others:
            raise UserError("That could be for several models. Name a camera, or a region that uses the one you mean.")
        if command == "revert":
            return {"version": runner.versions.revert()}
        runner.retrainer.start()
        return {"started": True}

    def picture(self, id: str) -> bytes:
        return _holder(id, list(self._places.values())).teacher.picture(id).png()

    def _meant(self, request: _Request) -> dict[Place, ModelRunner]:
        places = {
            (camera, region): runner
            for (camera, region), runner in self._places.items()
            if request.camera in (None, camera) and request.region in (None, region)
        }
        if not places:
            name = "/".join(filter(None, (request.camera, request.region)))
            raise UserError(f"No camera or region {name!r} takes remote teaching. Check the name, and the site file.")
        return places

    def _teach(self, request: _Request, places: Mapping[Place, ModelRunner]) -> Example:
        if request.label is None:
            raise UserError('There is no label. Give one, such as {"label": "open"}.')
        if request.id is not None:
            return _holder(request.id, list(places.values())).teacher.teach(request.id, request.label, request.who)
        ((_, region), runner), *others = places.items()
        if others:
            raise UserError("That could be for several regions. Name the camera and the region.")
        return runner.teacher.teach(runner.teacher.recent(region, request.frame), request.label, request.who)


def _withdraw(request: _Request, runners: Sequence[ModelRunner]) -> Example:
    if request.id is None:
        raise UserError("There is no id. Give that of the example to withdraw.")
    return _holder(request.id, runners).teacher.withdraw(request.id)


def _holder(id: str, runners: Sequence[ModelRunner]) -> ModelRunner:
    """If none has it, the first will say so."""
    return next((runner for runner in runners if runner.teacher.has(id)), runners[0])


def _is_at(item: Picture | Example, request: _Request) -> bool:
    return request.region in (None, item.origin.region)


def _described(example: Example) -> dict[str, Any]:
    return {"id": example.id, "label": example.label, "by_model": example.by_model, **asdict(example.origin)}
