"""The routes with which the page looks at the site."""

from importlib.util import find_spec
from typing import Annotated

from fastapi import Query, Response
from pydantic import Field

from edgeunidg.errors import UserError
from edgeunidg.pictures.resize import jpeg
from edgeunidg.state.site import state_root
from edgeunidg.streams.web.routing import gives, make_router
from edgeunidg.studio import overview
from edgeunidg.studio.chart import Stretch
from edgeunidg.studio.labelling import described
from edgeunidg.studio.model_view import ModelView
from edgeunidg.studio.routes.asking import Answer, Now, OfModel, OfRegion, TheStudio
from edgeunidg.studio.running import Running, Studio
from edgeunidg.studio.timeline import Change

_NEAREST = 4
_CAN_TRAIN = find_spec("torch") is not None
router = make_router("/api")


class OfPicture(OfModel):
    id: str
    size: int = 640


class OfPast(OfRegion):
    name: str | None = None
    """A value's, in the place of a region."""
    hours: float = Field(24, ge=0.001, le=100_000)


@router.get("/site")
def site(studio: TheStudio) -> Answer:
    """Every camera, region, value and model, as it is now."""
    return studio.overview(_site)


@router.get("/region")
def region(asked: Annotated[OfRegion, Query()], studio: TheStudio, running: Now) -> Answer:
    """A region's changes, its nearest examples, and its conditions."""
    place = asked.camera, asked.region
    model, conditions = running.model_at(*place), studio.timeline.conditions(place)
    nearest = model.runner.learner.nearest(asked.region) if model.runner and model.teachable else []
    return {
        "changes": [_change(change, model) for change in studio.timeline.changes(place)],
        "nearest": [described(example) | {"likeness": cosine} for example, cosine in nearest[:_NEAREST]],
        "conditions": conditions.light(),
        "adapting": conditions.adapting(list(model.examples().values())),
    }


@router.get("/picture", **gives("image/jpeg"))
def picture(asked: Annotated[OfPicture, Query()], studio: TheStudio, running: Now) -> Response:
    """Any picture that another route has listed."""
    model = running.model(asked.model)
    found = studio.timeline.picture(asked.id, model.places) or model.taught().learner.picture(asked.id)
    return Response(jpeg(found.image, max(16, asked.size)), media_type="image/jpeg")


@router.get("/history")
def history(asked: Annotated[OfPast, Query()], running: Now) -> Answer:
    """A region's or a value's last hours, thinned for a chart."""
    return _past(asked, running).drawn()


@router.get("/history.csv", **gives("text/csv"))
def history_csv(asked: Annotated[OfPast, Query()], running: Now) -> Response:
    """Every change of a region or a value in its last hours."""
    return Response(_past(asked, running).csv(), media_type="text/csv")


def _site(studio: Studio, running: Running) -> Answer:
    site, models, configs = running.site, running.models, running.site.all_cameras()
    return {
        "can_edit": studio.editor is not None,
        "can_train": _CAN_TRAIN,
        "keeps_history": bool(site.history_days and any(map(state_root, configs.values()))),
        "trouble": studio.trouble,
        "cameras": [
            overview.camera(name, configs[name], status, running.feeds.get(name), models)
            for name, status in running.monitor.cameras.items()
        ],
        "models": [overview.model(model, configs[model.camera]) for model in models],
        "events": running.monitor.events,
        "mqtt": studio.editor
        and {
            "address": str(site.mqtt or ""),
            "revision": site.broker_revision(),
            "discovery": site.mqtt_discovery,
            "teaching": site.remote_teaching,
            "connected": bool(running.broker and running.broker.connected),
            "trouble": running.broker.trouble if running.broker else "",
        },
    }


def _change(change: Change, model: ModelView) -> Answer:
    about, time, example = change.about, change.about.origin.time, model.examples().get(change.id)
    label, state = (name and model.called(name, time) for name in (about.origin.predicted, about.state))
    then = {"label": label, "state": state, "since": about.since, "status": about.status, "time": time}
    return {"id": change.id, **then, "given": example and example.label}


def _past(asked: OfPast, running: Running) -> Stretch:
    if asked.name is not None and asked.name not in running.values_of(asked.camera):
        raise UserError("There is no such value. Check its camera and name, or load the page again.", field="name")
    model = running.model_at(asked.camera, asked.region) if asked.name is None else None
    if not (state := state_root(running.site.all_cameras()[asked.camera])):
        raise UserError("This site keeps no history. Give --state for one.")
    status, feed = running.monitor.cameras[asked.camera], running.feeds.get(asked.camera)
    scene = status.latest if feed and feed.source.live and status.healthy() else None
    if model:
        latest = next((p for p in scene.predictions if p.region == asked.region), None) if scene else None
        return Stretch.until_now(state, (asked.camera, asked.region), asked.hours, latest).only(str)
    value = status.values().get(str(asked.name)) if scene else None
    return Stretch.until_now(state, (asked.camera, asked.name), asked.hours, value).only(int | float)
