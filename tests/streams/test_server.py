import http.client
import socket
from contextlib import closing

from fastapi import Request

from edgeunidg.streams.web import server
from edgeunidg.streams.web.app import make_app
from edgeunidg.streams.web.routing import BYTES, make_router


def test_a_connection_is_cut_off_unless_its_route_allows_it_time(monkeypatch):
    monkeypatch.setattr(server, "_CONNECTION_S", 2)
    router = make_router(takes=BYTES)

    @router.post("/long")
    async def long(request: Request) -> int:
        server.allow_time(request, 600)
        return len(await request.body())

    with closing(server.Server("0", None)) as running:
        running.serve(make_app([router]))
        with closing(http.client.HTTPConnection("127.0.0.1", running.port)) as slow:
            slow.request("POST", "/long", b"a", {"Content-Type": BYTES, "Content-Length": "2"})
            with socket.create_connection(("127.0.0.1", running.port)) as silent:
                assert silent.recv(1) == b""
            slow.send(b"b")
            assert slow.getresponse().read() == b"2"
