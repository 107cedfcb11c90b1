"""The routes that teach. They refuse everything until the owner turns remote teaching on."""

import json
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from edgeunidg.errors import UserError
from edgeunidg.streams.remote import CHANGING, LISTING, MOST_BYTES, Remote, parse_fields


def teaching_routes(remote: Remote | None) -> list[Route]:
    def route(name: str, answer: Callable[[Remote, str, dict[str, Any], bytes], Response], method: str) -> Route:
        async def endpoint(request: Request) -> Response:
            if remote is None:
                return _json({"error": "Remote teaching is off. Turn it on with --remote-teaching."}, 403)
            # Another site's page can post a form here, but not JSON.
            if method == "POST" and request.headers.get("Content-Type", "").partition(";")[0] != "application/json":
                return _json({"error": "Send the header Content-Type: application/json."}, 415)
            query, body = {key: x for key, x in request.query_params.items() if key != "token"}, b""
            async for chunk in request.stream():
                if len(body := body + chunk) > MOST_BYTES:
                    break
            try:
                return await run_in_threadpool(answer, remote, name, query, body)
            except UserError as error:
                return _json({"error": str(error)}, 400)

        return Route(f"/{name}", endpoint, methods=[method])

    commands = [route(name, _command, "POST" if name in CHANGING else "GET") for name in (*CHANGING, *LISTING)]
    return [*commands, route("picture.png", _picture, "GET")]


def _command(remote: Remote, name: str, query: dict[str, Any], body: bytes) -> Response:
    return _json(remote(name, {"who": "http"} | query | parse_fields(body)))


def _picture(remote: Remote, name: str, query: dict[str, Any], body: bytes) -> Response:
    return Response(remote.picture(query.get("id", "")), media_type="image/png")


def _json(content: dict[str, Any], status: int = 200) -> Response:
    return Response(json.dumps(content), status, media_type="application/json")
