"""The page's requests and their answers."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import Field

from edgeunidg.config import Config, SiteConfig, ValueConfig
from edgeunidg.data.folders import VIDEO_SUFFIXES
from edgeunidg.errors import Forbidden, UserError
from edgeunidg.pictures.resize import jpeg
from edgeunidg.runtime.feed import Feed
from edgeunidg.runtime.remote import Request, control, set_reading, spare_values
from edgeunidg.state.site import view_file
from edgeunidg.streams.remote import ABOUT_CLASSES
from edgeunidg.streams.sinks.broker import Broker
from edgeunidg.streams.sinks.monitor import Monitor
from edgeunidg.streams.web.api import Api, Handler
from edgeunidg.studio import labelling, overview, value_checks
from edgeunidg.studio.addresses import without_secrets
from edgeunidg.studio.chart import Stretch
from edgeunidg.studio.editing import Drawn, Editor, Name
from edgeunidg.studio.labelling import described
from edgeunidg.studio.model_view import ModelView
from edgeunidg.studio.timeline import Timeline
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Prediction

_NEAREST = 4
_FRESH_S = 0.2  # so that many viewers cost no more than one
Answer = dict[str, Any]


@dataclass(frozen=True)
class Running:
    """The site between two changes of its settings."""

    site: SiteConfig
    monitor: Monitor
    models: Sequence[ModelView] = ()
    feeds: Mapping[str | None, Feed] = field(default_factory=dict)
    broker: Broker | None = None


class _Place(Config):
    camera: str | None = None
    region: str | None = None


class _Model(Config):
    model: str


class _Picture(_Model):
    id: str
    size: int = 640


class _Labels(_Model):
    labels: dict[str, str | None]


class _Upload(_Model):
    name: str
    label: str


class _Class(_Model):
    label: str
    to: str | None = None


class _Version(_Model):
    version: int


class _Camera(Config):
    camera: Name | None = None


class _Source(_Camera):
    source: str
    password: str | None = None
    new: bool = False


class _Regions(_Camera):
    regions: list[Drawn]


class _Named(_Camera):
    name: Name


class _Value(_Named, ValueConfig):
    new: bool = False


class _Past(_Named):
    hours: float = Field(24, ge=0.001, le=100_000)


class _Broker(Config):
    address: str
    password: str | None = None
    teaching: bool = False


class Studio:
    """It outlasts each `Running`. Without an `editor`, the site cannot be changed."""

    running: Running

    def __init__(self, editor: Editor | None) -> None:
        self.timeline, self.trouble = Timeline(), ""
        self._editor, self._can_train = editor, find_spec("torch") is not None
        self._overview: tuple[float, Running | None, Answer] = 0.0, None, {}

    def api(self) -> Api:
        reading: dict[str, Handler] = {"site": self._site, "region": self._region, "files": self._files}
        reading |= {"pictures": self._pictures, "picture": self._picture, "versions": self._versions}
        reading |= {"history": lambda x: self._past(x).drawn(), "history.csv": lambda x: self._past(x).csv()}
        teaching = {"snapshot": self._snapshot, "label": self._label, "train": self._train, "version": self._version}
        teaching |= {name: partial(self._change_class, name) for name in ABOUT_CLASSES}
        teaching |= {"accept-view": self._accept_view, "set-reading": self._set_reading}
        editing = {"camera": self._camera, "remove-camera": self._remove, "regions": self._regions, "mqtt": self._mqtt}
        editing |= {"value": self._value, "remove-value": self._remove_value}
        return Api(reading, teaching | editing, self._upload)

    def _site(self, fields: Mapping[str, Any]) -> Answer:
        (made, of, answer), running = self._overview, self.running
        if time.monotonic() - made < _FRESH_S and of is running:
            return answer
        site, models, configs = running.site, running.models, running.site.all_cameras()
        answer = {
            "can_edit": self._editor is not None,
            "can_train": self._can_train,
            "trouble": self.trouble,
            "cameras": [
                overview.camera(name, configs[name], status, running.feeds.get(name), models)
                for name, status in running.monitor.cameras.items()
            ],
            "models": list(map(overview.model, models)),
            "events": running.monitor.events,
            "mqtt": self._editor
            and {
                "address": without_secrets(site.mqtt or ""),
                "discovery": site.mqtt_discovery,
                "teaching": site.remote_teaching,
                "connected": bool(running.broker and running.broker.connected),
                "trouble": running.broker.trouble if running.broker else "",
            },
        }
        self._overview = time.monotonic(), running, answer
        return answer

    def _region(self, fields: Mapping[str, Any]) -> Answer:
        model, place = self._at(fields)
        conditions = self.timeline.conditions(place)
        nearest = model.runner.learner.nearest(place[1]) if model.runner and model.teachable else []
        return {
            "changes": [
                {"id": x.id, "label": x.label, "status": x.status, "time": x.origin.time}
                for x in self.timeline.changes(place)
            ],
            "nearest": [described(example) | {"likeness": cosine} for example, cosine in nearest[:_NEAREST]],
            "conditions": conditions.light(),
            "adapting": conditions.adapting(list(model.examples().values())),
        }

    def _pictures(self, fields: Mapping[str, Any]) -> Answer:
        learner = self._model(_Model.of(fields).model).taught().learner
        examples = list(map(described, learner.snapshot.examples.values()))
        return {"groups": labelling.waiting(learner), "examples": examples[::-1]}

    def _picture(self, fields: Mapping[str, Any]) -> bytes:
        asked = _Picture.of(fields)
        model = self._model(asked.model)
        picture = self.timeline.picture(asked.id, model.places) or model.taught().learner.picture(asked.id)
        return jpeg(picture.image, max(16, asked.size))

    def _versions(self, fields: Mapping[str, Any]) -> Answer:
        model = self._model(_Model.of(fields).model)
        return {"current": model.taught().versions.current(), "versions": model.reports()}

    def _past(self, fields: Mapping[str, Any]) -> Stretch:
        asked, state = _Past.of(fields), self.running.site.state
        if asked.name not in self._values_of(asked.camera):
            raise UserError("There is no such value. Check its camera and name, or load the page again.")
        if state is None:
            raise UserError("This site keeps no history. Give --state for one.")
        return Stretch.until_now(state, asked.camera, asked.name, asked.hours)

    def _files(self, fields: Mapping[str, Any]) -> Answer:
        videos = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
        return {"models": self._editable().model_files(), "videos": videos}

    def _snapshot(self, fields: Mapping[str, Any]) -> Answer:
        model, (camera, region) = self._at(fields)
        pool, scene = model.taught().learner.pool, self.running.monitor.cameras[camera].latest
        latest: list[Prediction] = [p for p in scene.predictions if p.region == region] if scene else []
        if not latest:
            raise UserError("This region has no picture yet. Try again in a moment.")
        pool.show([picture := Picture.of(latest[0], time.time())])
        return described(picture) | {"guess": latest[0].label}

    def _label(self, fields: Mapping[str, Any]) -> Answer:
        asked = _Labels.of(fields)
        model = self._model(asked.model)
        learner = model.taught().learner
        learner.pool.show(filter(None, (self.timeline.picture(id, model.places) for id in asked.labels)))
        return self._changed({"undo": labelling.label(learner, asked.labels)})

    def _upload(self, fields: Mapping[str, Any], content: bytes) -> Answer:
        asked = _Upload.of(fields)
        learner = self._model(asked.model).taught().learner
        return self._changed({"undo": labelling.upload(learner, asked.name, content, asked.label)})

    def _change_class(self, command: str, fields: Mapping[str, Any]) -> Answer:
        asked = _Class.of(fields)
        model, request = self._model(asked.model), Request(label=asked.label, to=asked.to)
        runner = model.taught()
        spare_values(self._values_of(model.camera), model.plan.regions, runner, command, request)
        return self._changed(control(runner, command, request))

    def _set_reading(self, fields: Mapping[str, Any]) -> Answer:
        request = Request.of({"who": "page", **fields})
        meter = self._values_of(request.camera).get(request.name or "")
        if not (meter and meter.digits):
            raise UserError("There is no such meter. Check its camera and name, or load the page again.")
        for region in meter.digits:
            self._at({"camera": request.camera, "region": region})[0].taught()
        return self._changed(set_reading(self.running.feeds[request.camera], str(request.name), request))

    def _train(self, fields: Mapping[str, Any]) -> Answer:
        return self._changed(control(self._model(_Model.of(fields).model).taught(), "retrain", Request()))

    def _version(self, fields: Mapping[str, Any]) -> Answer:
        asked = _Version.of(fields)
        self._model(asked.model).taught().versions.choose(asked.version)
        return {}

    def _accept_view(self, fields: Mapping[str, Any]) -> Answer:
        name = _Camera.of(fields).camera
        if not (models := self._models_of(name)):
            raise UserError("There is no such camera with regions. Check its name, or load the page again.")
        file = view_file(name, self.running.site.all_cameras()[name])
        if not (file and any(model.teachable for model in models)):
            raise Forbidden("This page cannot accept a view. Run `edgeunidg start`, or give --remote-teaching.")
        file.accept()
        return {}

    def _camera(self, fields: Mapping[str, Any]) -> Answer:
        editor, asked = self._editable(), _Source.of(fields)
        if asked.new and not asked.camera:
            raise UserError("The camera has no name. Give it one, such as yard.")
        editor.set_camera(asked.camera, asked.source.strip(), asked.password, new=asked.new)
        return {}

    def _remove(self, fields: Mapping[str, Any]) -> Answer:
        self._editable().remove_camera(_Camera.of(fields).camera)
        return {}

    def _regions(self, fields: Mapping[str, Any]) -> Answer:
        editor, asked = self._editable(), _Regions.of(fields)
        values, models = self._values_of(asked.camera), self._models_of(asked.camera)
        value_checks.check_regions(values, asked.regions, models, editor.model_files())
        editor.set_regions(asked.camera, asked.regions)
        return {}

    def _value(self, fields: Mapping[str, Any]) -> Answer:
        editor, asked = self._editable(), _Value.of(fields)
        untaught = value_checks.check_value(asked, self._models_of(asked.camera))
        editor.set_value(asked.camera, asked.name, asked, untaught, new=asked.new)
        return {}

    def _remove_value(self, fields: Mapping[str, Any]) -> Answer:
        editor, asked = self._editable(), _Named.of(fields)
        editor.remove_value(asked.camera, asked.name)
        return {}

    def _mqtt(self, fields: Mapping[str, Any]) -> Answer:
        editor, asked = self._editable(), _Broker.of(fields)
        editor.set_broker(asked.address.strip(), asked.password, teaching=asked.teaching)
        return {}

    def _changed(self, answer: Answer) -> Answer:
        self._overview = 0.0, None, {}
        return answer

    def _editable(self) -> Editor:
        if self._editor is None:
            raise Forbidden("This page cannot change the site. Run `edgeunidg start` for one that can.")
        return self._editor

    def _values_of(self, camera: str | None) -> Mapping[str, ValueConfig]:
        cameras = self.running.site.all_cameras()
        return cameras[camera].values if camera in cameras else {}

    def _models_of(self, camera: str | None) -> list[ModelView]:
        return [model for model in self.running.models if model.camera == camera]

    def _model(self, id: str) -> ModelView:
        for model in self.running.models:
            if model.id == id:
                return model
        raise UserError("There is no such model any more. Load the page again.")

    def _at(self, fields: Mapping[str, Any]) -> tuple[ModelView, tuple[str | None, str | None]]:
        asked = _Place.of(fields)
        for model in self.running.models:
            if (place := (asked.camera, asked.region)) in model.places:
                return model, place
        raise UserError("There is no such region any more. Load the page again.")
