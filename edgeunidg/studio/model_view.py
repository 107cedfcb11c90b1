"""One of a camera's models, as the page shows and teaches it."""

import json
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from edgeunidg.errors import Forbidden, UserError
from edgeunidg.exporters.live_format import FOLDER
from edgeunidg.files import short_hash
from edgeunidg.runtime.groups import GroupPlan
from edgeunidg.runtime.runner import ModelRunner
from edgeunidg.state.versions import MODEL
from edgeunidg.teaching.classes import called, key_of, name_since
from edgeunidg.types import Example

_FEWEST_TESTED = 3  # of a class, for its accuracy to say anything


class ModelView:
    def __init__(self, camera: str | None, plan: GroupPlan, runner: ModelRunner | None, *, teachable: bool) -> None:
        """It has no runner while its camera starts, or if that cannot."""
        self.camera, self.plan, self.config, self.runner = camera, plan, plan.config, runner
        self.id = short_hash((camera, plan.name, self.config.method))
        self.places = [(camera, region) for region in plan.regions]
        self.name = "ImageNet" if self.config.model is None and not plan.from_nothing else plan.name
        self.teachable = bool(self.config.state) and (teachable or self.config.remote_teaching)

    def running(self) -> ModelRunner:
        if self.runner is None:
            raise UserError("This model is not running. Wait for its camera to start, or see why it cannot.")
        return self.runner

    def taught(self) -> ModelRunner:
        """Its runner, for a request that only those who may teach can make."""
        if not self.teachable:
            raise Forbidden("This page is read-only. Turn on --remote-teaching, or run `edgeunidg start`.")
        return self.running()

    def examples(self) -> Mapping[str, Example]:
        return self.runner.learner.snapshot.examples if self.runner and self.teachable else {}

    def called(self, name: str, since: float | None = None) -> str:
        """The present name of a class that the settings give, or that had this name at some time."""
        if not self.runner:
            return name
        now = self.runner.learner.snapshot
        return called(name, now.changes, now.classes) if since is None else name_since(name, now.changes, since)

    def class_key(self, name: str) -> str:
        """What the settings must give for the class that is now called so."""
        return key_of(name, self.runner.learner.snapshot.changes) if self.runner else name

    def counts(self) -> dict[str, int]:
        """Of examples, for every class."""
        classes = self.runner.learner.snapshot.classes if self.runner else self.config.classes
        return dict.fromkeys(classes, 0) | Counter(example.label for example in self.examples().values())

    def reports(self) -> list[dict[str, Any]]:
        """One for each version, the newest first."""
        versions = self.taught().versions
        return [
            {"version": number, "detail": versions.read(number).detail if number else ""} | self._report(number)
            for number in [*reversed(versions.numbers()), 0]
        ]

    def _report(self, version: int) -> dict[str, Any]:
        about = self._provenance(version)
        made = self.running().versions.read(version).time if version else 0.0
        labels, guesses = (
            {id: self.called(name, since=made) for id, name in about.get(key, {}).items()}
            for key in ("examples", "trial")
        )
        classes = []
        for name in sorted(set(labels.values())):
            tested = [guess == name for id, guess in guesses.items() if labels[id] == name]
            accuracy = sum(tested) / len(tested) if len(tested) >= _FEWEST_TESTED else None
            counts = {"examples": list(labels.values()).count(name), "tested": len(tested), "right": sum(tested)}
            classes.append({"name": name, **counts, "accuracy": accuracy})
        mistakes = [
            {"id": id, "label": labels[id], "guess": guess}
            for id, guess in guesses.items()
            if guess != labels[id] and id in self.examples()
        ]
        return {"pretrained": about.get("pretrained", True), "classes": classes, "mistakes": mistakes}

    def _provenance(self, version: int) -> dict[str, Any]:
        """What that version's file says of how it was made."""
        file = self.config.model or Path()
        if version:
            file = self.running().versions.folder(version) / MODEL
        elif file.is_dir():
            file = file / FOLDER / MODEL
        with suppress(OSError, SafetensorError, LookupError, TypeError, ValueError), safe_open(file, "np") as opened:
            return dict(json.loads(opened.metadata()["edgeunidg"])["provenance"])
        return {}
