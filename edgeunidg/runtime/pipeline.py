"""Cameras in, sinks out. Each camera has a thread of its own, and so has each sink that can be slow."""

import threading
import time
from collections.abc import Callable
from contextlib import closing

from edgeunidg.errors import UserError
from edgeunidg.runtime.events import logged
from edgeunidg.runtime.feed import Feed
from edgeunidg.streams.sinks.layout import Layout
from edgeunidg.streams.sinks.outlet import Outlet
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.types import Event, Scene

_TICK_S = 0.02
_ENDING_S = 30.0


class Pipeline:
    """It takes the feeds and the sinks over. The thread that runs it may add and remove them, in `tick` too."""

    def __init__(self, *, lasting: bool = False) -> None:
        """One that is `lasting` goes on when its feeds have ended or failed, as others may be added."""
        self._lasting, self._opened, self._stopping = lasting, False, False
        self._feeds: dict[Feed, threading.Thread] = {}
        self._running: list[Feed] = []
        self._outlets: tuple[Outlet, ...] = ()
        self._layouts: dict[str | None, Layout] = {}
        self._errors: list[BaseException] = []
        self._ended = threading.Event()

    def add(self, sink: Sink) -> None:
        outlet = Outlet(sink, stopping=lambda: self._stopping, report=self._report, fail=self._fail)
        for camera, layout in self._layouts.items():
            outlet.arrange(camera, layout)
        if self._opened:
            self._open(outlet)
        self._outlets += (outlet,)

    def remove(self, sink: Sink) -> None:
        outlet = next(outlet for outlet in self._outlets if outlet.sink is sink)
        self._outlets = tuple(other for other in self._outlets if other is not outlet)
        outlet.close()

    def arrange(self, camera: str | None, layout: Layout | None) -> None:
        """Tell the sinks, while this camera has no feed or a paused one. Without a layout, it has been deleted."""
        if layout:
            self._layouts[camera] = layout
        else:
            del self._layouts[camera]
        for outlet in self._outlets:
            outlet.arrange(camera, layout)

    def start(self, feed: Feed) -> None:
        """At once, or else with `run`."""
        self._feeds[feed] = threading.Thread(target=self._pump, args=(feed,), name="edgeunidg-feed", daemon=True)
        self._running.append(feed)
        if self._opened:
            self._feeds[feed].start()

    def end(self, feed: Feed) -> None:
        """Close one feed of a lasting pipeline, and let the others go on."""
        feed.stop()
        self._join(feed)
        del self._feeds[feed]
        self._lose(feed)

    def run(self, tick: Callable[[], None] = lambda: None) -> None:
        """Until every source has ended, or `stop`. `tick` is called all the while, in this thread."""
        with closing(self):
            self._opened = True
            for outlet in self._outlets:
                self._open(outlet)
            for thread in self._feeds.values():
                thread.start()
            while not self._ended.wait(_TICK_S):
                tick()
        if self._errors:
            raise self._errors[0]

    def stop(self) -> None:
        """Any thread or signal handler may call this."""
        self._stopping = True
        self._stop_feeds()
        if self._lasting or not self._running:
            self._ended.set()

    def close(self) -> None:
        if not self._ended.is_set():
            self.stop()
        self._stop_feeds()
        for feed in self._feeds:
            self._join(feed)
        for outlet in self._outlets:
            outlet.close()

    def lost(self) -> dict[str, int]:
        """The records that each sink has missed, for those that can miss any."""
        return {outlet.sink.name: outlet.lost for outlet in self._outlets if outlet.sink.slow}

    def _open(self, outlet: Outlet) -> None:
        outlet.open(lossy=self._lasting or any(feed.source.live for feed in self._feeds))

    def _stop_feeds(self) -> None:
        for feed in list(self._feeds):
            feed.stop()

    def _join(self, feed: Feed) -> None:
        if self._feeds[feed].ident:
            self._feeds[feed].join(_ENDING_S)
        else:
            feed.close()

    def _pump(self, feed: Feed) -> None:
        try:
            with closing(iter(feed)) as items:
                for item in items:
                    if feed in self._feeds:  # one that hung may have been given up
                        self._publish(item, wait=not feed.source.live)
                    del item
        except BaseException as error:
            self._lose(feed)
            others = self._lasting or any(x.source.live for x in self._running if x is not feed)
            if isinstance(error, UserError) and others:
                if not self._lasting:
                    self._errors.append(error)
                self._report(feed.event("failed", str(error)))
            else:
                self._fail(error)
        finally:
            self._running.remove(feed)
            if not (self._running or self._lasting):
                self._ended.set()

    def _lose(self, feed: Feed) -> None:
        for event in feed.lose(time.time()) if feed.source.live else ():
            self._report(event)

    def _publish(self, item: Scene | Event, *, wait: bool) -> None:
        for outlet in self._outlets:
            outlet.put(item, wait=wait)

    def _report(self, event: Event) -> None:
        self._publish(event, wait=False)
        logged(event)

    def _fail(self, error: BaseException) -> None:
        self._errors.append(error)
        self.stop()
