"""RTSP with what FFmpeg lacks: a certificate that is trusted by its fingerprint, and a login by SHA-256.

FFmpeg speaks plain RTSP to a relay in its own process, which holds the connection to the camera and logs in.
"""

import re
import secrets
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import httpx2

from edgeunidg.streams.sources.certificates import tls_context
from edgeunidg.streams.sources.logins import Flow, Login
from edgeunidg.streams.sources.trouble import Trouble

_PORTS = {"rtsp": 554, "rtsps": 322}
_PACKET = b"$"  # then come a channel and a length
_LONGEST = 1 << 20  # bytes in a message
_NOT_RTSP = "it does not speak RTSP at that port"


@contextmanager
def relayed(url: str, fingerprint: str | None, seconds: float) -> Iterator[str]:
    """Gives the address for FFmpeg to open, once. If the relay has given up, its `Trouble` is raised at the end."""
    with _connect(url, fingerprint, seconds) as camera, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(seconds)
        relay = _Relay(camera, listener, Login(url))
        threading.Thread(target=relay.run, daemon=True).start()
        try:
            yield relay.address
        finally:
            if relay.trouble:
                raise relay.trouble


def offers_sha(url: str, seconds: float) -> bool:
    """Whether it asks for a digest that FFmpeg cannot make, or cannot renew. Asking takes no password.

    A camera that hangs up on the question is left to FFmpeg.
    """
    with _connect(url, None, seconds) as camera, suppress(ConnectionError):
        camera.sendall(f"DESCRIBE {Login(url).url} RTSP/1.0\r\nCSeq: 1\r\nAccept: application/sdp\r\n\r\n".encode())
        return bool(re.search(rb'(?i)algorithm="?SHA', _Peer(camera).first()))
    return False


def _connect(url: str, fingerprint: str | None, seconds: float) -> socket.socket:
    parts = urlsplit(url)
    plain = socket.create_connection((parts.hostname, parts.port or _PORTS[parts.scheme]), seconds)
    if parts.scheme == "rtsp":
        return plain
    return tls_context(fingerprint).wrap_socket(plain, server_hostname=parts.hostname)


class _Peer:
    """One end of a connection, whose bytes it cuts into messages and packets."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection, self._buffer = connection, bytearray()

    def first(self) -> bytes:
        while not (found := self.receive()):
            pass
        return found[0]

    def receive(self) -> list[bytes]:
        """Those that one more read completes."""
        with suppress(ssl.SSLWantReadError):  # what came was only TLS's own
            if not (more := self.connection.recv(65536)):
                raise ConnectionResetError
            self._buffer += more
        return list(iter(self._take, b""))

    def _take(self) -> bytes:
        buffer = self._buffer
        while buffer.startswith((b"\r", b"\n")):
            del buffer[0]
        if buffer.startswith(_PACKET):
            size = 4 + int.from_bytes(buffer[2:4], "big")
        elif blank := re.search(rb"\n\r?\n", buffer):
            length = re.search(rb"(?im)^content-length: *(\d+)", buffer[: blank.start()])
            size = blank.end() + (int(length[1]) if length else 0)
        else:
            size = len(buffer) + 1
        if size > _LONGEST:
            raise Trouble(_NOT_RTSP)
        if size > len(buffer):
            return b""
        whole = bytes(buffer[:size])
        del buffer[:size]
        return whole


class _WholeUrl(httpx2.URL):
    """RTSP's digest is over the whole address, where HTTP's is over the path."""

    def __init__(self, text: str) -> None:
        super().__init__("http://camera")
        self._text = text

    @property
    def raw_path(self) -> bytes:
        return self._text.encode()


class _Relay:
    def __init__(self, camera: socket.socket, listener: socket.socket, login: Login) -> None:
        self._camera, self._listener, self._login = _Peer(camera), listener, login
        # Any user of this machine could connect, but only FFmpeg knows the path.
        self.address = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/{secrets.token_hex()}"
        self.trouble: Trouble | None = None
        self._sent = 0
        self._asked: dict[int, tuple[Flow, httpx2.Request, bytes]] = {}
        """By the number with which it went to the camera: a request's login, and the request as FFmpeg made it."""

    def run(self) -> None:
        with suppress(OSError, ValueError):  # one end has gone, which FFmpeg notices
            player, first = self._accept()
            with closing(player.connection):
                try:
                    self._camera.connection.setblocking(False)
                    self._from_player(first)
                    while True:
                        self._pass_on(player)
                except Trouble as trouble:
                    self.trouble = trouble

    def _accept(self) -> tuple[_Peer, bytes]:
        while True:
            player = _Peer(self._listener.accept()[0])
            player.connection.settimeout(self._listener.gettimeout())
            with suppress(OSError, Trouble):
                if self.address.encode() in (first := player.first()):
                    self._listener.close()
                    return player, first
            player.connection.close()

    def _pass_on(self, player: _Peer) -> None:
        ready, _, _ = select.select([player.connection, self._camera.connection], [], [])
        if player.connection in ready:
            for message in player.receive():
                self._from_player(message)
        if self._camera.connection in ready:
            player.connection.sendall(b"".join(map(self._from_camera, self._camera.receive())))

    def _from_player(self, message: bytes) -> None:
        if message.startswith((_PACKET, b"RTSP/")):
            self._camera.connection.sendall(message)
            return
        message = message.replace(self.address.encode(), self._login.url.encode())
        method, url, _ = message.decode(errors="replace").split(" ", 2)
        request = httpx2.Request(method, "http://camera")
        request.url = _WholeUrl(url)
        flow = self._login.auth_flow(request)
        self._ask(flow, next(flow), message)

    def _ask(self, flow: Flow, request: httpx2.Request, message: bytes) -> None:
        self._sent += 1
        self._asked[self._sent] = flow, request, message
        first, _, rest = _numbered(message, self._sent).partition(b"\r\n")
        login = [b"Authorization: " + value for name, value in request.headers.raw if name.lower() == b"authorization"]
        self._camera.connection.sendall(b"\r\n".join([first, *login, rest]))

    def _from_camera(self, message: bytes) -> bytes:
        """What FFmpeg gets of it."""
        if not (status := re.match(rb"RTSP/\S+ +(\d+)", message)):
            return message
        if 300 <= int(status[1]) < 400:  # FFmpeg would go there by itself, with no check of the certificate
            raise Trouble("it redirects to another address. Give that one")
        if _number(message) not in self._asked:
            return message
        flow, request, original = self._asked.pop(_number(message))
        offers = [(b"www-authenticate", x.strip()) for x in re.findall(rb"(?im)^www-authenticate:(.*)", message)]
        try:
            again = flow.send(httpx2.Response(int(status[1]), headers=offers, request=request))
        except StopIteration:
            return _numbered(message, _number(original))
        self._ask(flow, again, original)
        return b""


def _number(message: bytes) -> int:
    found = re.search(rb"(?im)^cseq: *(\d+)", message)
    return int(found[1]) if found else 0


def _numbered(message: bytes, number: int) -> bytes:
    return re.sub(rb"(?im)^cseq: *\d+", b"CSeq: %d" % number, message, count=1)
