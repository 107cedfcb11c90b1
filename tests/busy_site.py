"""A site with everything going on at once: two cameras, a teacher, teaching, changes of version and a fine-tuning."""

import gc
import threading
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np
import torch
from helpers import wait_for, write_video
from PIL import Image

from edgeunidg.models.checkpoint import save_model
from edgeunidg.runtime.groups import plan_watching
from edgeunidg.runtime.site import Site
from edgeunidg.runtime.site_file import parse_site
from edgeunidg.state.versions import MODEL, Version
from edgeunidg.streams.sinks.sink import Sink
from edgeunidg.teaching.commands import Teach
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Event, Origin

PATIENCE_S = 180
LEAST_FROZEN, LEAST_ADAPTED = 0.9, 0.7
"""Shares of labels that are the CPU model's. Teaching and adapting change some, and a spoilt graph gives a tenth."""


@dataclass
class Seen:
    """Of one camera."""

    times: list = field(default_factory=list)
    predictions: list = field(default_factory=list)
    changes: int = 0
    failures: list = field(default_factory=list)


class Watcher(Sink):
    name, slow, pictures = "watcher", False, True

    def __init__(self):
        self.cameras = defaultdict(Seen)

    def write(self, item):
        seen = self.cameras[item.camera]
        if not isinstance(item, Event):
            seen.times.append(time.monotonic())
            seen.predictions += item.predictions
        elif item.kind == "version":
            seen.changes += 1
        elif item.kind.endswith("failed"):
            seen.failures.append(item.detail)


class BusySite:
    """`left` and `right` run the scene's model file. With an `export`, a third camera runs that."""

    def __init__(self, scene, folder, device, export=None):
        self._model, self._watcher = scene.model, Watcher()
        files = sorted(scene.data.glob("*/*"), key=lambda path: (path.name, path))
        digits = [(np.asarray(Image.open(path).convert("RGB")), path.parent.name) for path in files[::3]]
        np.random.default_rng(0).shuffle(digits)
        self._lessons = cycle(digits)
        video = write_video(folder / "digits.avi", [image for image, _ in digits], fps=5)
        text = f"state = '{folder / 'state'}'\ndevice = '{device}'\nsmooth = false\nlearn-batch = 8\n"
        models = {"left": scene.model_file, "right": scene.model_file} | ({"runner": export} if export else {})
        for name, model in models.items():
            text += f"[cameras.{name}]\nsource = '{video}'\nmodel = '{model}'\n"
            text += f"teacher = '{scene.model_file}'\n" if name == "right" else ""
        config = parse_site(text, folder / "site.toml")
        self._site = Site(None, watched=True)
        self._site.pipeline.add(self._watcher)
        self._site.update(config, plan_watching(config))
        for camera in self._site.cameras.values():
            assert not camera.trouble, camera.trouble
        self.runners = {name: camera.feed.runners[0] for name, camera in self._site.cameras.items()}
        self._pair = [self.runners["left"], self.runners["right"]]
        self._thread = threading.Thread(target=self._site.pipeline.run, daemon=True)
        self._thread.start()

    def teach(self, count):
        """On every camera."""
        for _, (image, label) in zip(range(count), self._lessons, strict=False):
            for runner in self.runners.values():
                runner.learner.do(Teach(Picture(image, Origin(time.time())), label, "check"))

    def change_versions(self):
        """Of both cameras at the same moment, with teaching meanwhile. Version 1 is a copy of the model."""
        before = {name: self._watcher.cameras[name].changes for name in ("left", "right")}
        for runner in self._pair:
            if runner.versions.numbers():
                runner.versions.choose(0 if runner.version == 1 else 1)
            else:
                version = Version(base=self._model.fingerprint(), previous=0, labels={}, time=time.time(), detail="")
                with runner.versions.adding(version) as folder:
                    save_model(self._model, folder / MODEL)
        self.teach(1)
        self._wait(lambda: all(self._watcher.cameras[name].changes > count for name, count in before.items()))

    def fine_tune(self):
        """Starts it on `left`. Returns a call that waits for its end, and tells how it ended."""
        retrainer = self.runners["left"].retrainer
        retrainer.start()
        self._wait(lambda: retrainer.latest.progress or retrainer.latest.state != "running")

        def outcome():
            self._wait(lambda: retrainer.latest.state != "running")
            assert retrainer.latest.state in ("done", "refused"), retrainer.latest.detail
            return retrainer.latest.detail

        return outcome

    def learn(self):
        """Until each camera has taken another step."""
        before = {runner: runner.progress().steps for runner in self.runners.values()}
        self._wait(lambda: all(runner.progress().steps > steps for runner, steps in before.items()))

    def judge(self):
        """A row for each camera. It raises if one has failed, or has given wrong labels."""
        rows = []
        for name, runner in self.runners.items():
            seen = self._watcher.cameras[name]
            assert not seen.failures, seen.failures
            predictions = seen.predictions[:]
            with torch.no_grad():
                images = torch.tensor(np.stack([self._model.resize(p.frame.image) for p in predictions]))
                expected = np.array(self._model.classes)[self._model(images).argmax(1).numpy()]
            frozen, adapted = (
                np.mean(expected == [getattr(p, x) for p in predictions]) for x in ("frozen_label", "label")
            )
            assert frozen >= LEAST_FROZEN and adapted >= LEAST_ADAPTED, (name, frozen, adapted)
            shares, pause = (f"{frozen:.1%}", f"{adapted:.1%}"), f"{np.diff(seen.times).max():.1f} s"
            rows.append([name, runner.backend.device, str(len(predictions)), str(seen.changes), *shares, pause])
        return rows

    def close(self):
        self._site.pipeline.stop()
        self._thread.join()

    def _wait(self, condition):
        def happened():
            failures = [failure for seen in list(self._watcher.cameras.values()) for failure in seen.failures]
            assert self._thread.is_alive() and not failures, failures or "the site has stopped"
            return condition()

        wait_for(happened, PATIENCE_S)


COLUMNS = ["Camera", "Device", "Frames", "Changes", "Same frozen label", "Same label", "Longest pause"]


def play_everything(scene, folder, device, export):
    """Twelve changes of version, with the rest beside them. Returns the cameras' rows, and some sentences."""
    with closing(BusySite(scene, folder, device, export)) as site:
        site.teach(20)
        site.change_versions()
        site.learn()
        first, outcome = _gpu_megabytes(), site.fine_tune()
        for _ in range(5):
            site.change_versions()
        tuned = outcome()
        site.learn()
        memory = f"torch held {first:.0f} MB of the GPU after two changes, and {_gpu_megabytes():.0f} MB at the end."
        return site.judge(), [f"The fine-tuning ended so: {tuned}", memory]


def _gpu_megabytes():
    gc.collect()
    return sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count()))) / 1e6
