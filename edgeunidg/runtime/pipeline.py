"""Cameras in, sinks out. Each camera has a thread of its own, and so has each sink that can be slow."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing

from edgeunidg.errors import UserError
from edgeunidg.runtime.events import logged
from edgeunidg.runtime.feed import Feed
from edgeunidg.streams.sinks.outlet import Outlet
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene

_TICK_S = 0.02
_ENDING_S = 30.0


class Pipeline:
    """It takes the feeds and the sinks over: `run` closes them all."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds, self._running, self._stopping = feeds, list(feeds), False
        self._outlets: list[Outlet] = []
        self._errors: list[BaseException] = []
        self._ended = threading.Event()

    def add(self, sink: Sink) -> None:
        live = any(feed.source.live for feed in self._feeds)
        outlet = Outlet(sink, lossy=live, stopping=lambda: self._stopping, report=self._report, fail=self._fail)
        self._outlets.append(outlet)

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        """Until every source has ended, or `stop`. `tick` is called all the while, in this thread."""
        threads = [
            threading.Thread(target=self._pump, args=(feed,), name="edgeunidg-feed", daemon=True)
            for feed in self._feeds
        ]
        try:
            for outlet in self._outlets:
                outlet.open()
            for thread in threads:
                thread.start()
            while not self._ended.wait(_TICK_S):
                tick()
        except BaseException:
            self.stop()
            raise
        finally:
            for feed, thread in zip(self._feeds, threads, strict=True):
                thread.join(_ENDING_S) if thread.ident else feed.close()
            for outlet in self._outlets:
                outlet.close()
        if self._errors:
            raise self._errors[0]

    def stop(self) -> None:
        """Any thread or signal handler may call this."""
        self._stopping = True
        for feed in self._feeds:
            feed.stop()
        if not self._feeds:
            self._ended.set()

    def lost(self) -> dict[str, int]:
        """The records that each sink has missed, for those that can miss any."""
        return {outlet.sink.name: outlet.lost for outlet in self._outlets if outlet.sink.slow}

    def _pump(self, feed: Feed) -> None:
        try:
            with closing(iter(feed)) as items:
                for item in items:
                    self._publish(item, wait=not feed.source.live)
                    del item
        except BaseException as error:
            for event in feed.lose(time.time()) if feed.source.live else ():
                self._publish(event, wait=False)
            if isinstance(error, UserError) and any(x.source.live for x in self._running if x is not feed):
                self._errors.append(error)
                self._report(feed.event("failed", str(error)))
            else:
                self._fail(error)
        finally:
            self._running.remove(feed)
            if not self._running:
                self._ended.set()

    def _publish(self, item: Scene | Event, *, wait: bool) -> None:
        for outlet in self._outlets:
            outlet.put(item, wait=wait)

    def _report(self, event: Event) -> None:
        self._publish(event, wait=False)
        logged(event)

    def _fail(self, error: BaseException) -> None:
        self._errors.append(error)
        self.stop()
