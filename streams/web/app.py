"""The application: the page's files, the given routes, and their OpenAPI description."""

from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from edgeunidg.errors import UserError
from edgeunidg.streams.web.access import STATIC
from edgeunidg.streams.web.routing import refuse

PAGE = Path(__file__).with_name("page")


def make_app(routers: Iterable[APIRouter]) -> FastAPI:
    app = FastAPI(
        title="edgeunidg",
        version=version("edgeunidg"),
        description="If the server has a token, send it as a bearer token, or as `?token=`.",
        docs_url=None,  # both viewers load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers=dict.fromkeys((UserError, HTTPException, ClientDisconnect), refuse),
    )
    document = (PAGE / "index.html").read_text("utf-8")

    @app.get("/", response_class=HTMLResponse)
    async def page() -> str:
        """The page."""
        return document

    app.mount(STATIC, StaticFiles(directory=PAGE))
    for router in routers:
        app.include_router(router)
    return app
