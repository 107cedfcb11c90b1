"""The page's requests and their answers."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from edgeunidg.config import Config, SiteConfig
from edgeunidg.data.folders import VIDEO_SUFFIXES
from edgeunidg.errors import Forbidden, UserError
from edgeunidg.pictures.resize import jpeg
from edgeunidg.streams.sinks.broker import Broker
from edgeunidg.streams.sinks.monitor import Monitor
from edgeunidg.streams.web.api import Api
from edgeunidg.studio import overview
from edgeunidg.studio.addresses import without_secrets
from edgeunidg.studio.editing import Drawn, Editor, Name
from edgeunidg.studio.labelling import Labelling, described
from edgeunidg.studio.subject import Subject
from edgeunidg.studio.timeline import Timeline
from edgeunidg.studio.trainings import Trainings, reports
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
    subjects: Sequence[Subject] = ()
    sources: Mapping[str | None, str] = field(default_factory=dict)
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


class _Broker(Config):
    address: str
    password: str | None = None
    teaching: bool = False


class Studio:
    """It outlasts each `Running`. Without an `editor`, the site cannot be changed."""

    running: Running

    def __init__(self, editor: Editor | None, backbone: str | None) -> None:
        self.timeline, self.trouble = Timeline(), ""
        self._editor, self._labelling, self._trainings = editor, Labelling(self.timeline), Trainings(backbone)
        self._overview: tuple[float, Running | None, Answer] = 0.0, None, {}

    def api(self) -> Api:
        reading = {"site": self._site, "region": self._region, "pictures": self._pictures, "versions": self._versions}
        teaching = {"snapshot": self._snapshot, "label": self._label, "train": self._train, "version": self._version}
        editing = {"camera": self._camera, "remove-camera": self._remove, "regions": self._regions, "mqtt": self._mqtt}
        return Api({**reading, "picture": self._picture, "files": self._files}, teaching | editing, self._upload)

    def close(self) -> None:
        self._trainings.close()

    def _site(self, fields: Mapping[str, Any]) -> Answer:
        (made, of, answer), running = self._overview, self.running
        if time.monotonic() - made < _FRESH_S and of is running:
            return answer
        site, subjects, configs = running.site, running.subjects, running.site.all_cameras()
        answer = {
            "can_edit": self._editor is not None,
            "can_train": self._trainings.possible,
            "trouble": self.trouble,
            "cameras": [
                overview.camera(name, configs[name], status, running.sources.get(name), subjects)
                for name, status in running.monitor.cameras.items()
            ],
            "models": [overview.model(x) | {"training": self._trainings.status(x)} for x in subjects],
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
        subject, place = self._at(fields)
        examples, conditions = subject.examples(), self.timeline.conditions(place)
        nearest = subject.runner.teacher.nearest(place[1]) if subject.runner else {}
        return {
            "changes": [
                {"id": x.id, "label": x.label, "status": x.status, "time": x.origin.time}
                for x in self.timeline.changes(place)
            ],
            "nearest": [described(examples[id]) | {"likeness": x} for id, x in nearest.items() if id in examples][
                :_NEAREST
            ],
            "conditions": conditions.light(),
            "adapting": conditions.adapting(list(examples.values())),
        }

    def _pictures(self, fields: Mapping[str, Any]) -> Answer:
        subject = self._teachable(_Model.of(fields).model)
        examples = [described(example) for example in reversed(subject.examples().values())]
        return {"groups": self._labelling.groups(subject), "examples": examples}

    def _picture(self, fields: Mapping[str, Any]) -> bytes:
        asked = _Picture.of(fields)
        return jpeg(self._labelling.picture(self._subject(asked.model), asked.id).image, max(16, asked.size))

    def _versions(self, fields: Mapping[str, Any]) -> Answer:
        subject = self._teachable(_Model.of(fields).model)
        return {"current": subject.versions.current(), "versions": reports(subject)}

    def _files(self, fields: Mapping[str, Any]) -> Answer:
        videos = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
        return {"models": self._editable().model_files(), "videos": videos}

    def _snapshot(self, fields: Mapping[str, Any]) -> Answer:
        subject, (camera, region) = self._at(fields)
        self._teachable(subject.id)
        scene = self.running.monitor.cameras[camera].latest
        latest: list[Prediction] = [p for p in scene.predictions if p.region == region] if scene else []
        if not latest:
            raise UserError("This region has no picture yet. Try again in a moment.")
        return self._labelling.show([Picture.of(latest[0], time.time())])[0] | {"guess": latest[0].label}

    def _label(self, fields: Mapping[str, Any]) -> Answer:
        asked = _Labels.of(fields)
        return self._changed({"undo": self._labelling.label(self._teachable(asked.model), asked.labels)})

    def _upload(self, fields: Mapping[str, Any], content: bytes) -> Answer:
        asked = _Upload.of(fields)
        return self._changed(
            {"undo": self._labelling.upload(self._teachable(asked.model), asked.name, content, asked.label)}
        )

    def _train(self, fields: Mapping[str, Any]) -> Answer:
        self._trainings.start(self._teachable(_Model.of(fields).model))
        return self._changed({})

    def _version(self, fields: Mapping[str, Any]) -> Answer:
        asked = _Version.of(fields)
        self._teachable(asked.model).versions.choose(asked.version)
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
        editor.set_regions(asked.camera, asked.regions)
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

    def _teachable(self, id: str) -> Subject:
        if (subject := self._subject(id)).state is None:
            raise Forbidden("This page is read-only. Turn on --remote-teaching, or run `edgeunidg start`.")
        return subject

    def _subject(self, id: str) -> Subject:
        for subject in self.running.subjects:
            if subject.id == id:
                return subject
        raise UserError("There is no such model any more. Load the page again.")

    def _at(self, fields: Mapping[str, Any]) -> tuple[Subject, tuple[str | None, str | None]]:
        asked = _Place.of(fields)
        for subject in self.running.subjects:
            if (place := (asked.camera, asked.region)) in subject.places:
                return subject, place
        raise UserError("There is no such region any more. Load the page again.")
