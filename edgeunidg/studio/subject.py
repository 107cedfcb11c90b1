"""One of a camera's models, which may be yet to train, with the pictures that it is taught from."""

import json
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from edgeunidg.errors import UserError
from edgeunidg.exporters.live_format import FOLDER
from edgeunidg.files import short_hash
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.runtime.site import Share
from edgeunidg.state.versions import MODEL, Versions
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.studio.gathering import Gatherer
from edgeunidg.teaching.examples import ExampleFolder, as_label, spell, spelt
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Example


class Subject:
    """It changes only the state folder, which the runner follows. So it works while the camera is down, too."""

    def __init__(self, camera: str | None, share: Share, runner: ModelRunner | None, *, teachable: bool) -> None:
        self.camera, self.share, self.config, self.runner = camera, share, share.config, runner
        self.id, self.places = (
            short_hash((camera, self.config.model, self.config.method)),
            [(camera, region) for region in share.regions],
        )
        self.name = self.config.model.stem if self.config.model else "ImageNet"
        self.state = self.config.state if teachable or self.config.remote_teaching else None
        self._folder = self.state and ExampleFolder(self.state, self.config.examples_room)
        self._lock, self._stamp, self._examples = threading.RLock(), object(), dict[str, Example]()
        self.trained, self.gatherer = self.config.is_trained, None
        if self.state and not self.trained:
            crops = {name: Crop(region.crop, name) for name, region in share.regions.items()}
            self.gatherer = Gatherer(camera, crops, self.state, self.examples)

    def examples(self) -> dict[str, Example]:
        """By id, with their labels spelt as the classes are."""
        with self._lock:
            if self._folder and (stamp := self._folder.stamp()) != self._stamp:
                named = spell(self._folder.examples().values(), self._given_classes())[0]
                self._stamp, self._examples = stamp, {example.id: example for example in named}
            return self._examples

    def counts(self) -> dict[str, int]:
        """Of examples, for every class."""
        return dict.fromkeys(self._given_classes(), 0) | Counter(x.label for x in self.examples().values())

    def waiting(self) -> list[Picture]:
        asker = self.gatherer or (self.state and self.runner and self.runner.teacher)
        return [picture for picture in asker.waiting() if picture.id not in self.examples()] if asker else []

    def label(self, picture: Picture | Example, label: str | None) -> str | None:
        """None withdraws it. Returns the label that it had."""
        assert self._folder
        with self._lock:
            before = self.examples().get(picture.id)
            name = label and spelt(as_label(label), list(self.counts()))
            if name and isinstance(picture, Picture) and not before:
                self._folder.add(picture, name, "page")
            elif before:
                self._folder.relabel(picture.id, name) if name else self._folder.withdraw(picture.id)
            self._stamp = None
        return before.label if before else None

    @property
    def versions(self) -> Versions:
        if not self.state:
            raise UserError("This model cannot be taught here. Give --state and --remote-teaching, or use `start`.")
        return Versions(self.state)

    def provenance(self, version: int) -> dict[str, Any]:
        """What that version's file says of how it was made."""
        given = self.config.model or Path()
        file = self.versions.folder(version) / MODEL if version else given / FOLDER / MODEL if given.is_dir() else given
        with suppress(OSError, SafetensorError, LookupError, TypeError, ValueError), safe_open(file, "np") as opened:
            return dict(json.loads(opened.metadata()["edgeunidg"])["provenance"])
        return {}

    def _given_classes(self) -> list[str]:
        known = list(self.runner.backend.classes if self.runner else ())
        for name in (name for region in self.share.regions.values() for name in region.classes):
            known += {spelt(name, known)} - {*known}
        return known
