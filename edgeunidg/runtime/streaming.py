"""`edgeunidg.stream`: one camera and one region, in the caller's own thread."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

from PIL import Image

from edgeunidg.config import RegionConfig, StreamConfig
from edgeunidg.errors import UserError
from edgeunidg.runtime.loaders.base import ModelLike
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.wiring import Group, open_feed
from edgeunidg.state.view import ViewFile
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.streams.sources.source import Source
from edgeunidg.types import Event, Pixels, Prediction, Summary


class Stream:
    """Iterate over it, once, for a `Prediction` per frame. docs/library.md describes the options.

    Bad input raises `UserError` here, before the first frame. Leaving the loop releases the source.
    """

    def __init__(
        self,
        source: str | int | os.PathLike[str] | Iterable[Pixels | Image.Image] | Source,
        model: ModelLike = None,
        *,
        compare: bool = False,
        on_event: Callable[[Event], None] | None = None,
        **options: Any,
    ) -> None:
        config = StreamConfig.of(options)
        frames = open_source(source, config, state=config.state)
        try:
            group = Group(make_loader(model, config), config, {None: RegionConfig().under(config)})
            view_file = ViewFile(config.state) if config.state else None
            self._feed = open_feed(None, frames, config, [group], compare=compare, view_file=view_file)
        except BaseException:
            frames.close()
            raise
        backend = self._feed.runners[0].backend
        self.device, self.reference = backend.device, backend.reference
        self._on_event, self._used = on_event, False

    def __iter__(self) -> Iterator[Prediction]:
        if self._used:
            raise UserError("This stream has ended or is being read. Call edgeunidg.stream() for a new one.")
        self._used = True
        return self._run()

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def close(self) -> None:
        self._used = True
        self._feed.close()

    def stop(self) -> None:
        """End the loop after this frame, or during an outage. Any thread or signal handler may call this."""
        self._feed.stop()

    def accept_view(self) -> None:
        """If the view is lost, take what the camera now shows for it. Any thread may call this."""
        self._feed.view.accept()

    @property
    def fps(self) -> float:
        return self._feed.tally.fps

    def summary(self) -> Summary:
        """The figures so far."""
        return self._feed.tally.summary()

    def _run(self) -> Generator[Prediction, None, None]:
        with closing(iter(self._feed)) as items:
            for item in items:
                if not isinstance(item, Event):
                    yield item.predictions[0]
                elif self._on_event:
                    self._on_event(item)


Stream.__init__.__signature__ = StreamConfig.as_keywords(Stream.__init__)  # type: ignore[attr-defined]
stream = Stream
