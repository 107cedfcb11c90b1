"""What a route can ask to be given, and the fields that several requests share."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import Depends, Request

from edgeunidg.config import Config
from edgeunidg.errors import Forbidden
from edgeunidg.studio.changes import Id
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.running import Running, Studio

Answer = dict[str, Any]


class OfCamera(Config):
    camera: Id | None = None


class OfValue(OfCamera):
    name: Id


class OfRegion(Config):
    camera: str | None = None
    region: str | None = None


class OfModel(Config):
    model: str


# These are async, so that they take no thread.
async def _studio(request: Request) -> AsyncIterator[Studio]:
    studio: Studio = request.app.state.studio
    yield studio
    if request.method == "POST":
        studio.forget_overview()


TheStudio = Annotated[Studio, Depends(_studio, scope="function")]


async def _running(studio: TheStudio) -> Running:
    return studio.running


async def _editor(studio: TheStudio) -> Editor:
    if studio.editor is None:
        raise Forbidden("This page cannot change the site. Run `edgeunidg start` for one that can.")
    return studio.editor


Now = Annotated[Running, Depends(_running)]
Editable = Annotated[Editor, Depends(_editor)]
