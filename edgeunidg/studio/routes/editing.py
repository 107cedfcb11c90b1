"""The routes that change the site file."""

from pathlib import Path

from edgeunidg.config import Config, ValueConfig
from edgeunidg.data.folders import VIDEO_SUFFIXES
from edgeunidg.errors import UserError
from edgeunidg.streams.web.routing import make_router
from edgeunidg.studio import value_checks
from edgeunidg.studio.editing import Drawn
from edgeunidg.studio.routes.asking import Answer, Editable, Now, OfCamera, OfValue

router = make_router("/api")


class Source(OfCamera):
    source: str
    password: str | None = None
    new: bool = False


class Regions(OfCamera):
    regions: list[Drawn]


class Value(OfValue, ValueConfig):
    new: bool = False


class Broker(Config):
    address: str
    password: str | None = None
    teaching: bool = False


@router.get("/files")
def files(editor: Editable) -> Answer:
    """The models and the videos in the working folder."""
    videos = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
    return {"models": editor.model_files(), "videos": videos}


@router.post("/camera")
def camera(asked: Source, editor: Editable) -> Answer:
    """Add a camera, or change its address."""
    if asked.new and not asked.camera:
        raise UserError("The camera has no name. Give it one, such as yard.", field="camera")
    editor.set_camera(asked.camera, asked.source.strip(), asked.password, new=asked.new)
    return {}


@router.post("/remove-camera")
def remove_camera(asked: OfCamera, editor: Editable) -> Answer:
    """Remove a camera. Its models and examples stay on the disk."""
    editor.remove_camera(asked.camera)
    return {}


@router.post("/regions")
def regions(asked: Regions, editor: Editable, running: Now) -> Answer:
    """Replace a camera's regions."""
    values, models = running.values_of(asked.camera), running.models_of(asked.camera)
    value_checks.check_regions(values, asked.regions, models, editor.model_files())
    editor.set_regions(asked.camera, asked.regions)
    return {}


@router.post("/value")
def value(asked: Value, editor: Editable, running: Now) -> Answer:
    """Add a count or a meter, or replace its keys."""
    untaught = value_checks.check_value(asked, running.models_of(asked.camera))
    editor.set_value(asked.camera, asked.name, asked, untaught, new=asked.new)
    return {}


@router.post("/remove-value")
def remove_value(asked: OfValue, editor: Editable) -> Answer:
    """Remove a value. Its history stays on the disk."""
    editor.remove_value(asked.camera, asked.name)
    return {}


@router.post("/mqtt")
def mqtt(asked: Broker, editor: Editable) -> Answer:
    """Connect to a broker, for Home Assistant. An empty address disconnects."""
    editor.set_broker(asked.address.strip(), asked.password, teaching=asked.teaching)
    return {}
