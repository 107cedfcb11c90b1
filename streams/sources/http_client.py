"""Every request to a camera over HTTP, with its login and the check of its certificate."""

from collections.abc import Mapping
from contextlib import suppress

import httpx2

from edgeunidg.streams.sources.certificates import tls_context
from edgeunidg.streams.sources.logins import Login
from edgeunidg.streams.sources.trouble import Trouble

_REDIRECTS = 8
_HEADERS = {"Connection": "close", "Accept-Encoding": "identity"}  # a small camera has few sockets
_ENDLESS = 2**31 - 1  # bytes: a length that stands for none


class Body:
    """An answer, as a file that FFmpeg can read while it is still coming."""

    def __init__(self, response: httpx2.Response) -> None:
        self.name = str(response.url)
        """FFmpeg finds a playlist's segments from this."""
        self.kind = response.headers.get("content-type", "").lower()
        length = response.headers.get("content-length", "")
        self.is_a_file = length.isdecimal() and int(length) < _ENDLESS
        self._response, self._chunks, self._rest = response, response.iter_bytes(), b""

    def read(self, size: int) -> bytes:
        """An answer that breaks off simply ends. The decoder finds what that has cut short."""
        with suppress(httpx2.RequestError):
            self._rest = self._rest or next(self._chunks, b"")
        part, self._rest = self._rest[:size], self._rest[size:]
        return part

    def close(self) -> None:
        self._response.close()


class Client:
    def __init__(self, url: str, fingerprint: str | None, seconds: float) -> None:
        self._login = Login(url)
        self._camera = httpx2.URL(self._login.url)
        self._client = httpx2.Client(verify=tls_context(fingerprint), timeout=seconds, headers=_HEADERS)

    def get(self, url: str | None = None, headers: Mapping[str, str] | None = None) -> Body:
        """The camera's own address, or one that its playlist names."""
        request = self._client.build_request("GET", url or self._camera, headers=headers)
        for _ in range(_REDIRECTS):
            response = self._send(request)
            if response.is_success:
                return Body(response)
            response.close()
            if response.status_code == 404:
                raise Trouble("the camera has no stream at that path")
            if response.next_request is None:
                raise Trouble(f"it answers with the HTTP status {response.status_code}")
            request = self._client.build_request("GET", response.next_request.url, headers=headers)
        raise Trouble("its address redirects in a circle")

    def open_segment(self, url: str, _flags: int, options: Mapping[str, str]) -> Body:
        """For FFmpeg, which asks for each part of HLS in this way."""
        if url.startswith("crypto"):
            raise Trouble("its HLS segments are encrypted, which is not supported")
        if "end_offset" in options:
            return self.get(url, {"Range": f"bytes={options['offset']}-{int(options['end_offset']) - 1}"})
        return self.get(url)

    def _send(self, request: httpx2.Request) -> httpx2.Response:
        if self._camera.scheme == "https" and request.url.scheme != "https":
            raise Trouble("it points to an address without https, whose certificate could not be checked")
        login = self._login if request.url.host == self._camera.host else None
        return self._client.send(request, auth=login, stream=True)

    def close(self) -> None:
        self._client.close()
