"""Who may look, and who may change things."""

import hmac
import ipaddress
import re
from urllib.parse import unquote

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from edgeunidg.secret import Secret, revealed

STATIC = "/page"
"""The page's scripts and styles. They are the same for everyone, and a browser asks for them without the token."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guarded(app: ASGIApp, token: Secret | None) -> ASGIApp:
    """The app never sees the token."""

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(HTTPConnection(scope), token)
        fields = [part for part in scope["query_string"].split(b"&") if not part.startswith(b"token=")]
        await (refusal or app)({**scope, "query_string": b"&".join(fields)}, receive, send)

    return guard


def _refusal(request: HTTPConnection, token: Secret | None) -> Response | None:
    if request.scope["method"] not in ("GET", "HEAD") and _is_foreign(request):
        return PlainTextResponse("Another site's page may not change anything here.\n", 403)
    if request.scope["path"].startswith(f"{STATIC}/"):
        return None
    if token:
        # Not `query_params`, which would take a token's + for a space.
        query = request.scope["query_string"].decode("latin-1")
        offered = [unquote(text) for text in re.findall(r"(?:^|&)token=([^&]*)", query)]
        offered.append(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if not any(hmac.compare_digest(text.encode(), revealed(token).encode()) for text in offered):
            return PlainTextResponse("Add ?token=... to the address, or send it as a bearer token.\n", 401)
    # Else any web page could read the camera, by pointing a name of its own at 127.0.0.1.
    elif not is_loopback(re.sub(r":\d+$", "", request.headers.get("Host", "localhost"))):
        return PlainTextResponse("Without a token, this answers only to localhost.\n", 403)
    return None


def _is_foreign(request: HTTPConnection) -> bool:
    """A browser says where a request comes from. Other programs say nothing."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")
