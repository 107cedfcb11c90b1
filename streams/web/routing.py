"""What every route has in common: the type and the size of its body, and how it refuses."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from edgeunidg.errors import Conflict, Forbidden, UserError, suggest
from edgeunidg.streams.web.uploads import Part, Unfinished, Uploads

JSON, BYTES = "application/json", "application/octet-stream"
_MOST_JSON_BYTES = 200_000
_STATUSES = {Forbidden: 403, Conflict: 409}


class Refusal(BaseModel):
    """Why a request was not met, and which of its fields is the cause, such as `regions.0.name`."""

    error: str
    field: str | None = None


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, as a file's name need not be valid Unicode."""
        return json.dumps(content).encode()


class _Request(Request):
    most_bytes: int
    uploads: Uploads | None

    async def stream(self) -> AsyncGenerator[bytes, None]:
        """FastAPI's own limit would answer in plain text, and not say what the limit is."""
        size = 0
        content: AsyncIterator[bytes] = super().stream()
        if self.uploads and (part := Part.of(self.headers)):
            self._check_size(part.length)
            content = self.uploads.whole(part, content)
        async for chunk in content:
            size += len(chunk)
            self._check_size(size)
            yield chunk

    def _check_size(self, size: int) -> None:
        if size > self.most_bytes:
            raise HTTPException(413, f"That is over the limit of {self.most_bytes / 1e6:g} MB.")

    async def body(self) -> bytes:
        """A request with no fields may leave out its braces."""
        body = await super().body()
        return body or (b"{}" if _content_type(self) == JSON else b"")


def make_router(prefix: str = "", *, takes: str = JSON, most_bytes: int = _MOST_JSON_BYTES) -> APIRouter:
    """A POST must name the type that it `takes`. Another site's page can post a form, but not these types."""
    uploads = Uploads() if takes == BYTES else None

    class Route(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler()

            async def handle(request: Request) -> Response:
                if request.method == "POST":
                    _check_post(request, takes)
                limited = _Request(request.scope, request.receive)
                limited.most_bytes, limited.uploads = most_bytes, uploads
                try:
                    return await handler(limited)
                except Unfinished as upload:
                    return Json({"received": upload.received}, upload.status_code)
                except RequestValidationError as error:
                    raise _explained(error.errors()[0], self) from None

            return handle

    refusal = {"model": Refusal, "description": "A refusal"}
    return APIRouter(prefix=prefix, route_class=Route, default_response_class=Json, responses={"4XX": refusal})


def gives(media_type: str) -> dict[str, Any]:
    """The options of a route whose answer is not JSON."""
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


async def refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return Json({"error": error.detail, "field": None}, error.status_code, error.headers)
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)
    return Json({"error": str(error), "field": getattr(error, "field", None)}, status)


def _check_post(request: Request, takes: str) -> None:
    if _content_type(request) != takes:
        raise HTTPException(415, f"Send the header Content-Type: {takes}.")
    if takes == JSON and request.query_params:
        raise UserError("Send the fields in the JSON object, and not in the query.")


def _explained(problem: dict[str, Any], route: APIRoute) -> UserError:
    field, text = ".".join(map(str, problem["loc"][1:])), problem["msg"].removesuffix(".")
    if problem["type"] == "value_error":
        return UserError(f"{text.removeprefix('Value error, ')}.", field=field or None)
    if problem["type"] == "json_invalid" or not field:
        return UserError("The body is not what this route takes. Send a JSON object, or the file to upload.")
    if problem["type"] == "extra_forbidden":
        models = [x.field_info.annotation for x in (*route.dependant.body_params, *route.dependant.query_params)]
        known = [name for model in models for name in getattr(model, "model_fields", ())]
        return UserError(f"{field!r} is no field of this request.{suggest(field, known)}", field=field)
    return UserError(f"{field!r}: {text}.", field=field)


def _content_type(request: Request) -> str:
    return request.headers.get("Content-Type", "").partition(";")[0]
