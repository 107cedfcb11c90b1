"""The routes with which the page labels pictures and teaches."""

import time
from typing import Annotated

from fastapi import Body, Query

from edgeunidg.errors import Forbidden, UserError
from edgeunidg.pictures.decoding import MAX_RECEIVED_BYTES
from edgeunidg.runtime import remote
from edgeunidg.runtime.remote import Request, control, spare_values
from edgeunidg.state.site import view_file
from edgeunidg.streams.web.routing import BYTES, make_router
from edgeunidg.studio import labelling
from edgeunidg.studio.labelling import described
from edgeunidg.studio.review import review
from edgeunidg.studio.routes.asking import Answer, Now, OfCamera, OfModel, OfRegion, TheStudio
from edgeunidg.studio.running import Running
from edgeunidg.teaching.classes import as_label, spelt
from edgeunidg.teaching.pictures import Picture

router = make_router("/api")
uploads = make_router("/api", takes=BYTES, most_bytes=MAX_RECEIVED_BYTES)


class Labels(OfModel):
    labels: dict[str, str | None]


class OfPicture(OfModel):
    id: str


class Upload(OfModel):
    name: str
    label: str


class OfClass(OfModel):
    label: str
    to: str | None = None
    merge: bool = True


class OfVersion(OfModel):
    version: int


class Reading(Request):
    who: str | None = "page"


@router.get("/pictures")
def pictures(asked: Annotated[OfModel, Query()], running: Now) -> Answer:
    """The groups of pictures that wait for a label, and the examples."""
    learner = running.model(asked.model).taught().learner
    examples = list(map(described, learner.snapshot.examples.values()))
    return {"groups": labelling.waiting(learner), "examples": examples[::-1]}


@router.get("/examples")
def examples(asked: Annotated[OfModel, Query()], running: Now) -> Answer:
    """The examples by class, the classes that can be restored, and what would raise the accuracy."""
    model = running.model(asked.model)
    return review(model.taught(), model.plan.regions, running.values_of(model.camera))


@router.get("/copies")
def copies(asked: Annotated[OfPicture, Query()], studio: TheStudio, running: Now) -> Answer:
    """The examples that probably show the same as a picture. One with another label would work against its own."""
    model = running.model(asked.model)
    learner = model.taught().learner
    picture = studio.timeline.picture(asked.id, model.places) or learner.picture(asked.id)
    return {"examples": list(map(described, learner.showing(picture.image)))}


@router.post("/snapshot")
def snapshot(asked: OfRegion, running: Now) -> Answer:
    """Hold on to a region's present picture, so that it can be labelled."""
    pool = running.model_at(asked.camera, asked.region).taught().learner.pool
    scene = running.monitor.cameras[asked.camera].latest
    latest = [p for p in scene.predictions if p.region == asked.region] if scene else []
    if not latest:
        raise UserError("This region has no picture yet. Try again in a moment.")
    picture = Picture.of(latest[0], time.time())
    pool.show([picture])
    return described(picture) | {"guess": latest[0].label}


@router.post("/label")
def label(asked: Labels, studio: TheStudio, running: Now) -> Answer:
    """Give each picture its label, or withdraw it with null."""
    model = running.model(asked.model)
    learner = model.taught().learner
    learner.pool.show(filter(None, (studio.timeline.picture(id, model.places) for id in asked.labels)))
    return {"undo": labelling.label(learner, asked.labels)}


@uploads.post("/upload")
def upload(asked: Annotated[Upload, Query()], image: Annotated[bytes, Body(media_type=BYTES)], running: Now) -> Answer:
    """Teach an image file."""
    learner = running.model(asked.model).taught().learner
    return {"undo": labelling.upload(learner, asked.name, image, asked.label)}


@router.post("/add-class")
def add_class(asked: OfClass, running: Now) -> Answer:
    """Add a class that has no examples yet."""
    answer = _change_class("add-class", asked, running)
    return answer | {"label": spelt(as_label(asked.label), answer["classes"])}


@router.post("/rename-class")
def rename_class(asked: OfClass, running: Now) -> Answer:
    """Rename a class, or merge it into another."""
    return _change_class("rename-class", asked, running)


@router.post("/delete-class")
def delete_class(asked: OfClass, running: Now) -> Answer:
    """Delete a class, with its examples."""
    return _change_class("delete-class", asked, running)


@router.post("/restore-class")
def restore_class(asked: OfClass, running: Now) -> Answer:
    """Bring back a class that was merged or deleted."""
    return _change_class("restore-class", asked, running)


@router.post("/set-reading")
def set_reading(asked: Reading, running: Now) -> Answer:
    """Teach every wheel of a meter its digit, and go on from that reading."""
    meter = running.values_of(asked.camera).get(asked.name or "")
    if not (meter and meter.digits):
        raise UserError("There is no such meter. Check its camera and name, or load the page again.", field="name")
    for region in meter.digits:
        running.model_at(asked.camera, region).taught()
    return remote.set_reading(running.feeds[asked.camera], str(asked.name), asked)


@router.post("/train")
def train(asked: OfModel, running: Now) -> Answer:
    """Start a retraining."""
    return control(running.model(asked.model).taught(), "retrain", Request())


@router.post("/cancel-training")
def cancel_training(asked: OfModel, running: Now) -> Answer:
    """Stop a retraining, and keep the version that runs."""
    running.model(asked.model).taught().retrainer.cancel()
    return {}


@router.get("/versions")
def versions(asked: Annotated[OfModel, Query()], running: Now) -> Answer:
    """A model's current version, and a report on each."""
    model = running.model(asked.model)
    return {"current": model.taught().versions.current(), "versions": model.reports()}


@router.post("/version")
def version(asked: OfVersion, running: Now) -> Answer:
    """Change to another version of a model."""
    running.model(asked.model).taught().versions.choose(asked.version)
    return {}


@router.post("/accept-view")
def accept_view(asked: OfCamera, running: Now) -> Answer:
    """Accept what a camera shows, if its view is lost."""
    if not (models := running.models_of(asked.camera)):
        raise UserError("There is no such camera with regions. Check its name, or load the page again.", field="camera")
    file = view_file(asked.camera, running.site.all_cameras()[asked.camera])
    if not (file and any(model.teachable for model in models)):
        raise Forbidden("This page cannot accept a view. Run `edgeunidg start`, or give --remote-teaching.")
    file.accept()
    return {}


def _change_class(command: str, asked: OfClass, running: Running) -> Answer:
    model, request = running.model(asked.model), Request(label=asked.label, to=asked.to, merge=asked.merge)
    runner = model.taught()
    spare_values(running.values_of(model.camera), model.plan.regions, runner, command, request)
    return control(runner, command, request)
