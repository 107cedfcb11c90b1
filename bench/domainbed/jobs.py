"""The two kinds of job. Each holds its whole configuration, so it can be keyed, and sent to any worker."""

import json
import random
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.manifold import TSNE

from edgeunidg.adaptation.adapter import Adapter, Learning
from edgeunidg.adaptation.registry import find_method
from edgeunidg.backends.devices import choose_device
from edgeunidg.backends.engines import make_engine
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.bench.domainbed.datasets import listing, relative
from edgeunidg.bench.keys import PREDICTING, code_version, digest, file_digest
from edgeunidg.bench.machine import describe_machine
from edgeunidg.data.labelled import LabelledImage, match_classes
from edgeunidg.data.split import hold_out, split
from edgeunidg.errors import UserError, first_line
from edgeunidg.files import write_whole
from edgeunidg.models.checkpoint import load_model, save_model
from edgeunidg.models.classifier import Classifier
from edgeunidg.training.fitting import train
from edgeunidg.training.loader import batches
from edgeunidg.training.recipe import Recipe

Result = dict[str, Any]
Settings = tuple[tuple[str, Any], ...]
"""Fields of `Learning` that differ from the method's defaults."""

PROBE = "probe"
_SHARED_CODE = ("bench/domainbed/jobs.py", "bench/domainbed/datasets.py", "data/*.py", "pictures/*.py")
_CURVE_POINTS = 50
_SOURCE_IMAGES = 500  # of each source domain, to measure forgetting
_PLOTTED = 400


def trainer_name(recipe: Recipe) -> str:
    return PROBE if recipe.probe else recipe.trainer


@dataclass(frozen=True)
class Input:
    """A file or folder. A key holds its hash, and not its place."""

    path: Path
    digest: str

    @classmethod
    def of(cls, path: Path) -> "Input":
        return cls(path.absolute(), file_digest(path))

    def checked(self) -> Path:
        if not self.path.is_file() or file_digest(self.path) != self.digest:
            raise UserError(f"{self.path} has changed since the sweep began, or this worker cannot see it.")
        return self.path


@dataclass(frozen=True)
class Train:
    data: Input
    recipe: Recipe
    backbone_files: tuple[str, ...]
    """Their hashes, if it is a folder."""
    device: str
    folder: Path

    def key(self) -> str:
        code = code_version("training/*.py", "models/**/*.py", "teaching/ridge.py", *_SHARED_CODE)
        return digest([self.data.digest, asdict(self.recipe), self.backbone_files, self.device.partition(":")[0], code])

    def title(self) -> str:
        r = self.recipe
        return f"{self.data.path.name}: train {r.backbone} ({trainer_name(r)}) without {r.holdout}, seed {r.seed}"

    def outputs(self, result: Result) -> tuple[Input, Input]:
        """The model, and the list of its validation images."""
        stem = self.folder / self.key()
        model, held_out = stem.with_suffix(".safetensors"), stem.with_suffix(".json")
        return Input(model, result.get("model", "")), Input(held_out, result.get("held_out", ""))

    def run(self) -> Result:
        listing(self.data.path, self.data.digest)
        started = time.perf_counter()
        resume = self.folder / f"{self.key()}.resume"
        trained = train(self.data.path, self.recipe, device=self.device, resume=resume, score_holdout=False)
        if trained.steps < trained.planned:
            raise UserError(f"Training was interrupted at step {trained.steps}.")
        model, held_out = (output.path for output in self.outputs({}))
        save_model(trained.model, model)
        write_whole(held_out, json.dumps([relative(example) for example in trained.validation_examples]))
        return {
            "model": file_digest(model),
            "held_out": file_digest(held_out),
            "validation": 100 * trained.validation.accuracy,
            "step": trained.best_step,
            "seconds": time.perf_counter() - started,
        }


@dataclass(frozen=True)
class Adapt:
    """One pass, from a fresh state. Labels are used only to score what the adapter has already returned."""

    data: Input
    model: Input
    held_out: Input | None
    """Lists the images that the model was not trained on."""
    target: str
    seed: int
    method: str
    settings: Settings
    limit: int | None
    device: str
    on_source: bool = False
    """Run on the source's validation images, and not on the target."""
    probe: bool = False
    """Afterwards, measure accuracy on the source, and map the target's features."""

    def key(self) -> str:
        inputs = [self.data.digest, self.model.digest, self.held_out and self.held_out.digest]
        stream = [self.target, self.seed, self.limit, self.on_source, self.probe]
        code = code_version(*PREDICTING, "training/loader.py", *_SHARED_CODE)
        return digest([inputs, stream, self.method, self.settings, self.device.partition(":")[0], code])

    def title(self) -> str:
        settings = "".join(f" {name}={value}" for name, value in self.settings)
        where = f"the sources of {self.target}" if self.on_source else self.target
        return f"{self.data.path.name}: {self.method}{settings} on {where}, seed {self.seed}, {self.model.path.name}"

    def run(self) -> Result:
        model = load_model(self.model.checked())
        validation, target = self.streams(model)
        engine = make_engine(choose_device(self.device))
        learning = Learning(seed=self.seed, **dict(self.settings))
        reference = "torch" if engine.half else "auto"  # on CUDA, `auto` chooses by timing
        method = find_method(self.method)
        backend = TorchBackend(model, method, engine, reference=reference, learning=learning)
        stream = (validation if self.on_source else target)[: self.limit]
        marks = []
        for images, labels in batches(stream, model.classes, model.resize):
            marks.append(backend.step(list(images.numpy())).logits.argmax(1) == labels.numpy())
            backend.learn()
        if not marks:
            raise UserError("It has no readable image to run on.")
        right = np.concatenate(marks)
        seen = np.unique(np.linspace(0, len(right), _CURVE_POINTS + 1).astype(int).clip(min=1))
        result = {
            "accuracy": 100 * float(right.mean()),
            "images": len(right),
            "skipped": len(stream) - len(right),
            "seconds": backend.seconds,
            "curve": [seen.tolist(), (100 * right.cumsum()[seen - 1] / seen).round(2).tolist()],
            "machine": describe_machine() | {"device": engine.describe()},
        }
        if self.probe:
            result["source"] = _source_accuracy(backend.adapter, model, validation[: self.limit], engine.device)
            result["map"] = _map(backend.adapter, model, stream[:_PLOTTED], engine.device)
        return result

    def streams(self, model: Classifier) -> tuple[list[LabelledImage], list[LabelledImage]]:
        """The source's validation images and the target's 80%, shuffled."""
        source, target = hold_out(listing(self.data.path, self.data.digest), self.target)
        held = set(json.loads(self.held_out.checked().read_bytes())) if self.held_out else set()
        kept = [example for example in target if relative(example) not in held]
        parts = [e for e in source if relative(e) in held], kept if kept != target else split(target, self.seed)[0]
        validation, stream = (match_classes(part, model.classes) if part else [] for part in parts)
        for part in (validation, stream):
            random.Random(self.seed).shuffle(part)
        return validation, stream


Job = Train | Adapt


def execute(job: Job, key: str) -> Result:
    """The job's result, or its `error`."""
    try:
        if job.key() != key:
            raise UserError("This worker has other versions of edgeunidg, torch, timm or Pillow. Install the same.")
        return job.run()
    except UserError as error:
        return {"error": str(error)}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {first_line(error)}."}


def _source_accuracy(
    adapter: Adapter, model: Classifier, validation: Sequence[LabelledImage], device: torch.device
) -> dict[str, float]:
    scores = {}
    for domain in sorted({example.domain for example in validation}):
        chosen = [example for example in validation if example.domain == domain][:_SOURCE_IMAGES]
        feed = batches(chosen, model.classes, model.resize)
        if marks := [adapter.predict(images.to(device)).argmax(1).cpu() == labels for images, labels in feed]:
            scores[domain] = 100 * float(torch.cat(marks).float().mean())
    return scores


def _map(adapter: Adapter, model: Classifier, examples: Sequence[LabelledImage], device: torch.device) -> list[Any]:
    """[x, y, class] for each image, by t-SNE of its features."""
    parts = [(adapter.features(x.to(device)).cpu(), y) for x, y in batches(examples, model.classes, model.resize)]
    features, labels = (torch.cat(column) for column in zip(*parts, strict=True))
    if len(labels) < 4 or not features.isfinite().all() or not features.std(0).any():
        return []
    tsne = TSNE(perplexity=min(30, (len(labels) - 1) / 3), random_state=0)
    points = tsne.fit_transform(features.numpy()).astype(float).round(2).tolist()
    return [[x, y, model.classes[label]] for (x, y), label in zip(points, labels.tolist(), strict=True)]
