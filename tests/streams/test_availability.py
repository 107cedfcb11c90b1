"""Availability on a real broker that goes on believing in a connection which its client has lost."""

import socket
import socketserver
import threading
from contextlib import ExitStack, closing, suppress
from itertools import count

import numpy as np
import pytest
import rig
from helpers import wait_for
from paho.mqtt.client import CallbackAPIVersion, Client

from edgeunidg.addresses import as_address
from edgeunidg.streams.sinks import broker as connection
from edgeunidg.streams.sinks.home_assistant import HomeAssistant
from edgeunidg.streams.sinks.mqtt import Publisher
from edgeunidg.types import Frame, Scene

TOPIC = "edgeunidg/site/availability"


class Router(socketserver.ThreadingTCPServer):
    """It passes connections on to a broker, and can forget them as a router does, without telling the broker."""

    daemon_threads = True

    def __init__(self, broker):
        super().__init__(("127.0.0.1", 0), _Routed)
        self.broker, self.links = broker, []
        self.url = as_address(broker.url.replace(f":{broker.port}", f":{self.server_address[1]}"))
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def forget(self):
        """Returns a call that lets the broker notice, and ends once it has."""
        client, broker, hung_up = self.links.pop()
        client.shutdown(socket.SHUT_RDWR)

        def notice():
            with broker, suppress(OSError):
                broker.shutdown(socket.SHUT_WR)
                assert hung_up.wait(60)

        return notice

    def close(self):
        self.shutdown()
        self.server_close()
        for _, broker, _ in self.links:
            broker.close()


class _Routed(socketserver.BaseRequestHandler):
    def handle(self):
        broker, hung_up = socket.create_connection(("127.0.0.1", self.server.broker.port)), threading.Event()
        self.server.links.append((self.request, broker, hung_up))
        threading.Thread(target=_pass_on, args=(self.request, broker), daemon=True).start()
        _pass_on(broker, self.request)
        hung_up.set()


def _pass_on(source, target):
    with suppress(OSError):
        while content := source.recv(65536):
            with suppress(OSError):
                target.sendall(content)


def publisher(url):
    sink = Publisher(url, "edgeunidg/site", None, None, "site")
    sink.write(Scene(None, Frame(np.zeros((1, 1, 3), np.uint8), 0, 0.0, "camera"), ()))
    return sink


def home_assistant(url):
    sink = HomeAssistant(url, None, "homeassistant", None, "site")
    sink.open()
    return sink


@pytest.mark.parametrize("online", [publisher, home_assistant])
def test_a_late_will_does_not_leave_a_running_site_offline(online, tmp_path, monkeypatch):
    def availability():
        """All that the broker has sent so far."""
        mark = str(next(marks))
        wait_for(lambda: listener.publish("mark", mark) and mark in listener.heard("mark"))
        return listener.heard(TOPIC)

    def comes_online(after):
        wait_for(lambda: availability()[after:][-1:] == ["online"])

    monkeypatch.setattr(connection, "_PAUSES_S", (0.01, 0.01))
    with ExitStack() as stack:
        broker, marks = stack.enter_context(closing(rig.Broker(tmp_path))), count()
        broker.start()
        listener, router = (stack.enter_context(closing(kind(broker))) for kind in (rig.Listener, Router))
        assert not availability()
        site = stack.enter_context(closing(online(router.url)))
        comes_online(0)
        for _ in range(20):
            heard, notice = len(availability()), router.forget()
            comes_online(heard)
            heard = len(availability())
            notice()
            assert "offline" not in availability()[heard:]

        earlier_run = Client(CallbackAPIVersion.VERSION2)
        earlier_run.username_pw_set("box", rig.PASSWORD)
        earlier_run.will_set(TOPIC, "offline", retain=True)
        earlier_run.connect("127.0.0.1", broker.port)
        wait_for(lambda: earlier_run.loop() == 0 and earlier_run.is_connected())
        earlier_run.socket().close()
        wait_for(lambda: "offline" in availability()[heard:])
        comes_online(heard)
        site.close()
        wait_for(lambda: availability()[-1] == "offline")
