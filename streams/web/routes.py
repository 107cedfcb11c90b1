"""The live page, its status, /metrics and /healthz."""

import json
from pathlib import Path

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from edgeunidg.streams.remote import Remote
from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
from edgeunidg.streams.web.teaching import teaching_routes


def make_app(monitor: Monitor, registry: CollectorRegistry, remote: Remote | None = None) -> Starlette:
    # In one piece, so that the token in its address is all that a browser needs.
    html, style, script = (
        Path(__file__).with_name(f"live.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    document = html.replace("/* live.css */", style).replace("/* live.js */", script)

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
        camera, *_ = asked_for(request).values()
        if not (picture := camera.picture(request.query_params.get("region"))):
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
    return Starlette(routes=[*(Route(path, endpoint) for path, endpoint in routes.items()), *teaching_routes(remote)])
