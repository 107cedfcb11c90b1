"""Serving the routes from a thread."""

import asyncio
import base64
import hashlib
import logging
import re
import socket
import threading
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import Request
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from edgeunidg.errors import UserError, first_line
from edgeunidg.secret import Secret
from edgeunidg.streams.web.access import guarded, is_loopback
from edgeunidg.streams.web.app import PAGE

_CONNECTION_S = 20
_HEADERS = {
    "Cache-Control": "no-store",
    "Connection": "close",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _policy() -> str:
    """The only script within the page is its import map."""
    import_map = re.findall(r'<script type="importmap">(.*?)</script>', (PAGE / "index.html").read_text("utf-8"), re.S)
    digest = base64.b64encode(hashlib.sha256(import_map[0].encode()).digest()).decode()
    return f"default-src 'self'; script-src 'self' 'sha256-{digest}'; base-uri 'none'; form-action 'none'"


class _Brief(H11Protocol):
    """uvicorn would wait for ever on a viewer that never finishes asking, or never reads."""

    def connection_made(self, transport: Any) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._deadline = self.loop.call_later(_CONNECTION_S, transport.abort)
        self.app_state = {"allow_time": lambda seconds: self.loop.call_soon_threadsafe(self._allow_time, seconds)}

    def _allow_time(self, seconds: float) -> None:
        if not self._deadline.cancelled():
            self._deadline.cancel()
            self._deadline = self.loop.call_later(seconds, self.transport.abort)

    def shutdown(self) -> None:
        self.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)


def allow_time(request: Request, seconds: float) -> None:
    """For the few requests that may take longer than a connection usually lasts."""
    request.state.allow_time(seconds)


class Server:
    """Takes the port at once, so that a mistake shows before the model loads, and answers after `serve`."""

    def __init__(self, address: str, token: Secret | None, *, framed: bool = True) -> None:
        """A page that can change things must not be `framed` by another site, which could steer its clicks.

        Its own site may frame it, as Home Assistant's ingress does.
        """
        self._policy = _policy() + "; frame-ancestors 'self'" * (not framed)
        parts = re.fullmatch(r"(?:(.*):)?([0-9]{1,5})", address.strip())
        if not parts or int(parts[2]) > 65535:
            raise UserError(f"--serve is {address!r}. Give a port such as 8080, or a host and port: 0.0.0.0:8080.")
        host = (parts[1] or "127.0.0.1").strip("[]")
        if not token and not is_loopback(host):
            raise UserError(f"Serving on {host} shows the camera to the network. Set a token: EDGEUNIDG_TOKEN.")
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, int(parts[2])), family=family, dualstack_ipv6=host == "::")
        except (OSError, TypeError, ValueError) as error:
            raise UserError(f"Cannot serve on {address}: {first_line(error)}. Choose another port or host.") from error
        self.port, self._token = self._socket.getsockname()[1], token
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.port}/" + "?token=..." * bool(token)
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def serve(self, app: ASGIApp) -> None:
        guard = guarded(app, self._token)

        async def until_closed(scope: Scope, receive: Receive, send: Send) -> None:
            with suppress(asyncio.CancelledError):  # uvicorn would log a request that the end cuts short as a fault
                await guard(scope, receive, send)

        config = uvicorn.Config(
            until_closed,
            http=_Brief,
            ws="none",
            lifespan="off",
            headers=[*_HEADERS.items(), ("Content-Security-Policy", self._policy)],
            server_header=False,
            proxy_headers=False,
            log_config=None,
            log_level=logging.ERROR,
            access_log=False,  # an address may hold the token
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="edgeunidg-web", daemon=True)
        thread.start()
        self._running = server, thread

    def close(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = server.force_exit = True
            thread.join(2)
        self._socket.close()
