"""Who may look, and who may change things."""

import hmac
import ipaddress
import re
from urllib.parse import unquote_to_bytes

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from edgeunidg.secret import Secret, revealed

STATIC = "/page"
"""The page's scripts and styles. They are the same for everyone, and a browser asks for them without the token."""
_CURE = " Behind a proxy, set a token: EDGEUNIDG_TOKEN."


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
    if request.scope["method"] not in ("GET", "HEAD") and _is_foreign(request, has_token=bool(token)):
        cure = "" if token else _CURE
        return PlainTextResponse(f"Another site's page may not change anything here.{cure}\n", 403)
    if request.scope["path"].startswith(f"{STATIC}/"):
        return None
    if token:
        if not _carries(request, token):
            return PlainTextResponse("Add ?token=... to the address, or send it as a bearer token.\n", 401)
    # Else any web page could read the camera, by pointing a name of its own at 127.0.0.1.
    elif not is_loopback(re.sub(r":\d+$", "", request.headers.get("Host", "localhost"))):
        return PlainTextResponse(f"Without a token, this answers only to localhost.{_CURE}\n", 403)
    return None


def _carries(request: HTTPConnection, token: Secret) -> bool:
    # Not `query_params`, which would take a token's + for a space.
    offered = [unquote_to_bytes(text) for text in re.findall(rb"(?:^|&)token=([^&]*)", request.scope["query_string"])]
    offered.append(request.headers.get("Authorization", "").removeprefix("Bearer ").encode("latin-1"))
    return any(hmac.compare_digest(text, revealed(token).encode(errors="surrogateescape")) for text in offered)


def _is_foreign(request: HTTPConnection, *, has_token: bool) -> bool:
    """A browser says where a request comes from. Other programs say nothing.

    Over plain HTTP it gives only its `Origin`, and a proxy changes the `Host` that this should match. So the page
    repeats its origin in a header, which a browser lets no other site's page send. Without a token that proves
    nothing, as the other site may have pointed its own name at the proxy.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = request.headers.get("Origin")
    if origin is None or origin.partition("://")[2] == request.headers.get("Host"):
        return False
    return not (has_token and origin == request.headers.get("Page-Origin"))
