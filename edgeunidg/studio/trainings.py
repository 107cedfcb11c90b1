"""Training at the press of a button, and the report on each version."""

import logging
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from edgeunidg.errors import UserError
from edgeunidg.runtime.jobs import Job
from edgeunidg.runtime.retrainer import retraining_job
from edgeunidg.studio.subject import Subject

log = logging.getLogger(__name__)

_FEWEST_TESTED = 3  # of a class, for its accuracy to say anything


@dataclass
class _Run:
    job: Job
    state: str = "running"
    detail: str = ""


class Trainings:
    """A job leaves a model file or a version behind, which the site then takes up. It outlasts changes to the site."""

    def __init__(self, backbone: str | None) -> None:
        self.possible = find_spec("torch") is not None
        self._backbone, self._runs, self._lock = backbone, dict[str, _Run](), threading.Lock()

    def start(self, subject: Subject) -> None:
        config, state = subject.config, subject.versions.state
        if not self.possible:
            raise UserError("Training needs the full install, with torch. Copy this folder to a machine that has it.")
        if not config.model:
            raise UserError("This is the built-in ImageNet model. Give the region a model of its own to train.")
        if config.model.exists():
            job = retraining_job(config.model, state, config)
        else:
            options = {"backbone": self._backbone, "device": config.device, "seed": config.seed}
            job = Job("train_job", model=config.model, state=state, **options)
        with self._lock:
            if any(run.state == "running" for run in self._runs.values()):
                raise UserError("A model is being trained already. Wait for that to end.")
            run = self._runs[subject.id] = _Run(job)
        threading.Thread(target=self._follow, args=(subject, run), name="edgeunidg-train", daemon=True).start()

    def status(self, subject: Subject) -> dict[str, Any] | None:
        run = self._runs.get(subject.id)
        return {"state": run.state, "progress": round(run.job.progress, 2), "detail": run.detail} if run else None

    def close(self) -> None:
        for run in list(self._runs.values()):
            run.job.kill()

    @staticmethod
    def _follow(subject: Subject, run: _Run) -> None:
        try:
            done = run.job.run() or {"accepted": True, "detail": "The first model is ready."}
            run.detail, run.state = done["detail"], "done" if done["accepted"] else "refused"
        except (UserError, RuntimeError, OSError) as error:
            run.detail, run.state = str(error), "failed"
        log.info("%s: %s", subject.name, run.detail)


def reports(subject: Subject) -> list[dict[str, Any]]:
    """One for each version, the newest first."""
    versions = subject.versions
    numbers = [*reversed(versions.numbers()), 0] if subject.trained else []
    return [
        {"version": number, "detail": versions.read(number).detail if number else ""} | _report(subject, number)
        for number in numbers
    ]


def _report(subject: Subject, version: int) -> dict[str, Any]:
    about = subject.provenance(version)
    labels, guesses = about.get("examples", {}), about.get("trial", {})
    classes = []
    for name in sorted(set(labels.values())):
        tested = [guess == name for id, guess in guesses.items() if labels[id] == name]
        accuracy = sum(tested) / len(tested) if len(tested) >= _FEWEST_TESTED else None
        counts = {"examples": list(labels.values()).count(name), "tested": len(tested), "right": sum(tested)}
        classes.append({"name": name, **counts, "accuracy": accuracy})
    mistakes = [
        {"id": id, "label": labels[id], "guess": guess}
        for id, guess in guesses.items()
        if guess != labels[id] and id in subject.examples()
    ]
    return {"pretrained": about.get("pretrained", True), "classes": classes, "mistakes": mistakes}
