"""The live page, its status, /metrics and /healthz."""

import json
from pathlib import Path

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
from edgeunidg.streams.web.access import STATIC
from edgeunidg.streams.web.api import Api, api_routes, teaching_routes

PAGE = Path(__file__).with_name("page")


def make_app(
    monitor: Monitor, registry: CollectorRegistry, remote: Remote | None = None, api: Api | None = None
) -> Starlette:
    document = (PAGE / "index.html").read_text("utf-8")

    def asked_for(request: Request) -> dict[str | None, CameraStatus]:
        if (name := request.query_params.get("camera")) is None:
            return dict(monitor.cameras)
        if name not in monitor.cameras:
            raise HTTPException(404, "There is no such camera.\n")
        return {name: monitor.cameras[name]}

    async def page(request: Request) -> Response:
        return HTMLResponse(document)

    def status(request: Request) -> Response:
        return Response(json.dumps(monitor.status()), media_type="application/json")

    def frame(request: Request) -> Response:
        camera = next(iter(asked_for(request).values()), None)
        if not (picture := camera and camera.picture(request.query_params.get("region"))):
            raise HTTPException(404, "There is no such picture yet.\n")
        return Response(picture, media_type="image/jpeg")

    def metrics(request: Request) -> Response:
        encode, kind = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), media_type=kind)

    async def health(request: Request) -> Response:
        """It runs in the event loop, and so never waits for a thread that a viewer holds."""
        stale = [
            f"{name}: " * bool(name) + f"no frame for {camera.age():.0f} s\n"
            for name, camera in asked_for(request).items()
            if not camera.healthy()
        ]
        return PlainTextResponse("".join(stale) or "ok\n", 503 if stale else 200)

    routes = {"/": page, "/status": status, "/frame.jpg": frame, "/metrics": metrics, "/healthz": health}
    plain = (Route(path, endpoint) for path, endpoint in routes.items())
    files = Mount(STATIC, StaticFiles(directory=PAGE))
    return Starlette(routes=[*plain, files, *teaching_routes(remote), *(api_routes(api) if api else ())])
