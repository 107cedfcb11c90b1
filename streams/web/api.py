"""The routes that speak JSON: the page's own under /api, and those of remote teaching."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from edgeunidg.errors import Forbidden, UserError
from edgeunidg.streams.remote import CHANGING, LISTING, Remote, parse_fields

MOST_UPLOAD_BYTES, _MOST_JSON_BYTES = 25_000_000, 200_000
_JSON, _BYTES = "application/json", "application/octet-stream"
_TYPES = {"png": "image/png", "csv": "text/csv"}
Fields = Mapping[str, Any]
Handler = Callable[[Fields], dict[str, Any] | bytes]
"""Bytes are a picture, or what the route's ending says. It raises `UserError` for a request that cannot be met."""


class Api(NamedTuple):
    reading: Mapping[str, Handler]
    changing: Mapping[str, Handler]
    upload: Callable[[Fields, bytes], dict[str, Any]]


def api_routes(api: Api) -> list[Route]:
    return [
        *(_route(f"/api/{name}", None, partial(_with_fields, handler)) for name, handler in api.reading.items()),
        *(_route(f"/api/{name}", _JSON, partial(_with_fields, handler)) for name, handler in api.changing.items()),
        _route("/api/upload", _BYTES, api.upload),
    ]


def teaching_routes(remote: Remote | None) -> list[Route]:
    """They refuse everything until the owner turns remote teaching on."""

    def answer(name: str, query: Fields, body: bytes) -> dict[str, Any] | bytes:
        if remote is None:
            raise Forbidden("Remote teaching is off. Turn it on with --remote-teaching.")
        if name == "picture.png":
            return remote.picture(query.get("id", ""))
        return remote(name, {"who": "http", **query, **parse_fields(body)})

    return [
        _route(f"/{name}", _JSON if name in CHANGING else None, partial(answer, name))
        for name in (*CHANGING, *LISTING, "picture.png")
    ]


def _with_fields(handler: Handler, query: Fields, body: bytes) -> dict[str, Any] | bytes:
    return handler({**query, **parse_fields(body, _MOST_JSON_BYTES)})


def _route(path: str, takes: str | None, answer: Callable[[Fields, bytes], dict[str, Any] | bytes]) -> Route:
    """One that `takes` a type of content is a POST. Another site's page can post a form, but not these types."""
    most = MOST_UPLOAD_BYTES if takes == _BYTES else _MOST_JSON_BYTES

    async def endpoint(request: Request) -> Response:
        if takes and request.headers.get("Content-Type", "").partition(";")[0] != takes:
            return _json({"error": f"Send the header Content-Type: {takes}."}, 415)
        query, body = {key: x for key, x in request.query_params.items() if key != "token"}, bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    return _json({"error": f"That is over the limit of {most / 1e6:g} MB."}, 413)
            content = await run_in_threadpool(answer, query, bytes(body))
        except (UserError, ClientDisconnect) as error:
            return _json({"error": str(error)}, 403 if isinstance(error, Forbidden) else 400)
        if isinstance(content, bytes):
            return Response(content, media_type=_TYPES.get(path.rpartition(".")[2], "image/jpeg"))
        return _json(content)

    return Route(path, endpoint, methods=["POST" if takes else "GET"])


def _json(content: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type=_JSON)
