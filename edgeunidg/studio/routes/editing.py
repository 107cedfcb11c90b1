"""The routes that change the site file."""

import re
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from pydantic import Field

from edgeunidg.config import Config
from edgeunidg.data.folders import VIDEO_SUFFIXES
from edgeunidg.errors import Conflict, UserError
from edgeunidg.streams.web.routing import Json, make_router
from edgeunidg.studio.changes import Change
from edgeunidg.studio.model_choice import model_files
from edgeunidg.studio.routes.asking import Answer, Editable

router = make_router("/api")
_AT_A_CHANGE = re.compile(r"changes\.(\d+)(?:\.[a-z]+-[a-z]+)?(?:\.(\w+).*)?")


class _Route(router.route_class):  # type: ignore[name-defined, misc]
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """A refusal tells the number of its change apart from the field."""
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except UserError as error:
                if not (at := _AT_A_CHANGE.fullmatch(error.field or "")):
                    raise
                said = str(error).replace(repr(error.field), repr(at[2] or "do"))
                refusal = {"error": said, "change": int(at[1]), "field": at[2]}
                return Json(refusal, 409 if isinstance(error, Conflict) else 400)

        return handle


router.route_class = _Route


class Edit(Config):
    changes: list[Change] = Field(max_length=500)
    preview: bool = False


class Undo(Config):
    undo: str


@router.get("/files")
def files(editor: Editable) -> Answer:
    """The models and the videos in the working folder."""
    videos = sorted(path.name for path in Path().iterdir() if path.suffix.lower() in VIDEO_SUFFIXES)
    return {"models": model_files(), "videos": videos}


@router.post("/edit")
def edit(asked: Edit, editor: Editable) -> Answer:
    """Make all of these changes, or none. A preview only says what they would do."""
    return editor.edit(asked.changes, preview=asked.preview)._asdict()


@router.post("/undo-edit")
def undo_edit(asked: Undo, editor: Editable) -> Answer:
    """Put the site back as it was before an edit."""
    editor.undo(asked.undo)
    return {}
