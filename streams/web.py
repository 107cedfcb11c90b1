"""The live page, /metrics and /healthz."""

import hmac
import ipaddress
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import unquote

from prometheus_client.exposition import choose_encoder

from edgeunidg.errors import UserError, first_line
from edgeunidg.streams.monitor import Monitor

_VIEWERS = 32  # connections at a time
_TEXT = "text/plain; charset=utf-8"
_POLICY = (
    "default-src 'none'; img-src 'self'; connect-src 'self'; script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Server(ThreadingTCPServer):
    """Takes the port at once, so that a mistake shows before the model loads, and answers after `show`."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = _VIEWERS
    monitor: Monitor

    def __init__(self, address: str, token: str | None) -> None:
        parts = re.fullmatch(r"(?:(.*):)?([0-9]{1,5})", address.strip())
        if not parts or int(parts[2]) > 65535:
            raise UserError(f"--serve is {address!r}. Give a port such as 8080, or a host and port: 0.0.0.0:8080.")
        host = (parts[1] or "127.0.0.1").strip("[]")
        if not token and not _is_loopback(host):
            raise UserError(f"Serving on {host} shows the camera to the network. Set a token: EDGEUNIDG_TOKEN.")
        self.token = token
        self._places = threading.BoundedSemaphore(_VIEWERS)
        self._thread = threading.Thread(target=self.serve_forever, args=(0.1,), name="edgeunidg-web", daemon=True)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, int(parts[2])), _Handler)
        except (OSError, TypeError) as error:
            raise UserError(f"Cannot serve on {address}: {first_line(error)}. Choose another port or host.") from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/"

    def show(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self._thread.start()

    def close(self) -> None:
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._places.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A viewer that goes away is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        status, kind, body = self._refusal(query) or self._page(path)
        self.send_response(status)
        for name, value in {
            "Content-Type": kind,
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Content-Security-Policy": _POLICY,
            "Cross-Origin-Resource-Policy": "same-origin",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET

    def _refusal(self, query: str) -> tuple[int, str, bytes] | None:
        if token := self.server.token:
            offered = [unquote(text) for text in re.findall(r"(?:^|&)token=([^&]*)", query)]
            offered.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
            if not any(hmac.compare_digest(text.encode(), token.encode()) for text in offered):
                return 401, _TEXT, b"Add ?token=... to the address, or send it as a bearer token.\n"
        # Else any web page could read the camera, by pointing a name of its own at 127.0.0.1.
        elif not _is_loopback(re.sub(r":\d+$", "", self.headers.get("Host", "localhost"))):
            return 403, _TEXT, b"Without a token, this answers only to localhost.\n"
        return None

    def _page(self, path: str) -> tuple[int, str, bytes]:
        monitor = self.server.monitor
        if path == "/":
            return 200, "text/html; charset=utf-8", Path(__file__).with_name("live.html").read_bytes()
        if path == "/status":
            return 200, "application/json", json.dumps(monitor.status()).encode()
        if path == "/frame.jpg" and (picture := monitor.picture()):
            return 200, "image/jpeg", picture
        if path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            return 200, kind, encode(monitor.registry)
        if path == "/healthz":
            if monitor.healthy():
                return 200, _TEXT, b"ok\n"
            return 503, _TEXT, f"no frame for {monitor.age():.0f} s\n".encode()
        return 404, _TEXT, b"Not found.\n"

    def log_message(self, format: str, *args: Any) -> None:
        """An address may hold the token."""
