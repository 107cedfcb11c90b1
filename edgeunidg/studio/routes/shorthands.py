"""Routes for one common edit each. The name that they are given is also the id."""

import re

from edgeunidg.addresses import SecretAddress
from edgeunidg.config import CameraConfig, Config, CropBox, ValueSettings
from edgeunidg.errors import UserError
from edgeunidg.secret import Secret
from edgeunidg.streams.web.routing import make_router
from edgeunidg.studio import changes as do
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.model_choice import model_files
from edgeunidg.studio.routes.asking import Answer, Editable, Now, OfCamera, OfValue

router = make_router("/api")


class Source(OfCamera):
    source: SecretAddress
    password: Secret | None = None
    new: bool = False


class Drawn(Config):
    name: do.Id
    was: str | None = None
    crop: CropBox = None
    model: str
    classes: do.Classes = ()


class Regions(OfCamera):
    regions: list[Drawn]


class Value(OfValue, ValueSettings):
    new: bool = False


class Broker(Config):
    address: SecretAddress
    password: Secret | None = None
    teaching: bool = False


@router.post("/camera")
def camera(asked: Source, editor: Editable) -> Answer:
    """Add a camera, or change its address."""
    if not asked.new:
        return _make(editor, do.ChangeCamera(camera=asked.camera, source=asked.source, password=asked.password))
    if not asked.camera:
        raise UserError("The camera has no name. Give it one, such as yard.", field="camera")
    named = {"id": asked.camera, "name": asked.camera}
    return _make(editor, do.AddCamera.of(named | {"source": asked.source, "password": asked.password}))


@router.post("/remove-camera")
def remove_camera(asked: OfCamera, editor: Editable) -> Answer:
    """Remove a camera. Its models and examples stay on the disk."""
    return _make(editor, do.DeleteCamera(camera=asked.camera))


@router.post("/regions")
def regions(asked: Regions, editor: Editable, running: Now) -> Answer:
    """Replace a camera's regions. One that gets another name gets another id, and so a new history."""
    camera = asked.camera
    before = running.site.all_cameras().get(camera, CameraConfig())
    known = {*model_files(), *(str(model.config.model or "") for model in running.models_of(camera))}
    names = {x.was: x.name for x in asked.regions if x.was in before.regions}
    changes: list[do.Change] = [
        do.DeleteRegion(camera=camera, region=id) for id in before.regions if names.get(id) != id
    ]
    for x in asked.regions:
        model = x.model if x.model in known else do.NEW_MODEL + x.model
        drawn = {"camera": camera, "crop": x.crop, "model": model, "classes": x.classes}
        if x.was == x.name and x.was in names:
            changes.append(do.ChangeRegion.of(drawn | {"region": x.name}))
        else:
            like = x.was if x.was in names else None
            changes.append(do.AddRegion.of(drawn | {"id": x.name, "name": x.name, "like": like}))
    for id, value in before.values.items():
        key = "digits" if value.digits else "regions"
        if (own := tuple(names.get(region, region) for region in getattr(value, key))) != getattr(value, key):
            changes.append(do.ChangeValue.of(value.given() | {"camera": camera, "value": id, key: own}))
    return _make(editor, *changes)


@router.post("/value")
def value(asked: Value, editor: Editable) -> Answer:
    """Add a count or a meter, or replace its keys."""
    fields = {key: x for key, x in asked.given().items() if key not in ("new", "name")}
    if asked.new:
        return _make(editor, do.AddValue.of(fields | {"id": asked.name, "name": asked.name}))
    return _make(editor, do.ChangeValue.of(fields | {"value": asked.name}))


@router.post("/remove-value")
def remove_value(asked: OfValue, editor: Editable) -> Answer:
    """Remove a value. Its history stays on the disk."""
    return _make(editor, do.DeleteValue(camera=asked.camera, value=asked.name))


@router.post("/mqtt")
def mqtt(asked: Broker, editor: Editable) -> Answer:
    """Connect to a broker, for Home Assistant. An empty address disconnects."""
    return _make(editor, do.SetBroker.of(asked.given()))


def _make(editor: Editor, *changes: do.Change) -> Answer:
    try:
        editor.edit(changes)
    except UserError as error:
        raise UserError(str(error), field=re.sub(r"changes\.\d+\.?", "", error.field or "") or None) from error
    return {}
