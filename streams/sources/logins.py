"""Logging in to a camera in the way that it asks for. RTSP has the same ways as HTTP."""

from collections.abc import Generator
from urllib.parse import unquote_to_bytes, urlsplit

import httpx2

from edgeunidg.streams.sources.trouble import REFUSED, Trouble

Flow = Generator[httpx2.Request, httpx2.Response, None]


class Login(httpx2.Auth):
    """Basic, or a digest by MD5 or SHA-256. Nothing is sent before the camera asks, and a wrong password only once."""

    def __init__(self, url: str) -> None:
        """`self.url` is the same without its user and password."""
        parts = urlsplit(url)
        login, _, host = parts.netloc.rpartition("@")
        self.url = url.replace(parts.netloc, host, 1)
        user, _, password = map(unquote_to_bytes, login.partition(":"))
        self._given, self._wants_basic = bool(user), False
        self._basic, self._digest = httpx2.BasicAuth(user, password), httpx2.DigestAuth(user, password)

    def auth_flow(self, request: httpx2.Request) -> Flow:
        """Yields what to send, and is sent each answer. It raises `Trouble` if the camera will not have it."""
        flow = (self._basic if self._wants_basic else self._digest).auth_flow(request)
        response = yield next(flow)
        if response.status_code == 401:
            if not self._given:
                raise Trouble("the camera asks for a user and a password", refused=True)
            response = yield self._answer(flow, request, response)
        if response.status_code in (401, 403):
            raise Trouble(REFUSED, refused=True)

    def _answer(self, flow: Flow, request: httpx2.Request, challenge: httpx2.Response) -> httpx2.Request:
        if self._wants_basic:
            raise Trouble(REFUSED, refused=True)
        offers = [offer.split(" ")[0].lower() for offer in challenge.headers.get_list("www-authenticate")]
        unknown = Trouble("the camera asks for a login that is neither basic nor a digest by MD5 or SHA-256")
        if "digest" in offers:
            try:
                return flow.send(challenge)
            except (httpx2.ProtocolError, LookupError, NotImplementedError, ValueError) as error:
                raise unknown from error
        if "basic" not in offers:
            raise unknown
        self._wants_basic = True
        return next(self._basic.auth_flow(request))
