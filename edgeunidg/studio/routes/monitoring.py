"""The routes for other programs that watch: the status, the last frame, metrics and health."""

from fastapi import HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import choose_encoder

from edgeunidg.streams.sinks.monitor import CameraStatus, Monitor
from edgeunidg.streams.web.routing import gives, make_router
from edgeunidg.studio.routes.asking import Answer, Now

router = make_router()


@router.get("/status")
def status(running: Now) -> Answer:
    """The health, figures and last predictions of every camera."""
    return running.monitor.status()


@router.get("/frame.jpg", **gives("image/jpeg"))
def frame(running: Now, camera: str | None = None, region: str | None = None) -> Response:
    """The last frame, or one region of it."""
    first = next(iter(_cameras(running.monitor, camera).values()), None)
    if not (picture := first and first.picture(region)):
        raise HTTPException(404, "There is no such picture yet.")
    return Response(picture, media_type="image/jpeg")


@router.get("/metrics", **gives("text/plain"))
def metrics(request: Request, running: Now) -> Response:
    """The metrics, for Prometheus."""
    encode, kind = choose_encoder(request.headers.get("Accept", ""))
    return Response(encode(running.registry), media_type=kind)


# It is async, and so never waits for a thread that a viewer holds.
@router.get("/healthz", **gives("text/plain"))
async def health(running: Now, camera: str | None = None) -> Response:
    """The status is 200 if every camera is healthy, and 503 if not."""
    stale = [
        f"{name}: " * bool(name) + f"no frame for {status.age():.0f} s\n"
        for name, status in _cameras(running.monitor, camera).items()
        if not status.healthy()
    ]
    return PlainTextResponse("".join(stale) or "ok\n", 503 if stale else 200)


def _cameras(monitor: Monitor, name: str | None) -> dict[str | None, CameraStatus]:
    if name is None:
        return dict(monitor.cameras)
    if name not in monitor.cameras:
        raise HTTPException(404, "There is no such camera.")
    return {name: monitor.cameras[name]}
