"""The demo: the whole product, on data that ships inside a dependency."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path

import numpy as np

from edgeunidg.backends.devices import choose_device
from edgeunidg.bench import digits as scene
from edgeunidg.bench.plots import Panel, accuracy_over_time
from edgeunidg.bench.sites.person import Person
from edgeunidg.bench.sites.recordings import Recording
from edgeunidg.bench.tables import markdown
from edgeunidg.files import check_writable, replacing, write_whole
from edgeunidg.models.checkpoint import save_model
from edgeunidg.pictures.augment import DOMAINBED
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.runtime.streaming import Stream
from edgeunidg.streams.sinks.video import AnnotatedVideo
from edgeunidg.training.fitting import Recipe, train
from edgeunidg.types import Scene

_LABELS = 50
_TAUGHT = "unidg-live, taught"
NOTICE = (
    "The camera is simulated: real handwritten digits, unseen in training, pass by as the picture fades and fogs. "
    f"In the last row, a simulated person answers up to {_LABELS} of its questions on the way."
)
HEADER = ("Method", "Accuracy", "While clear", "In full fog", "Steps", "Frames/s")
_FILES = ("model.safetensors", "camera.mp4", "labels.csv", "annotated.mp4", "accuracy.png", "results.md")

Progress = Callable[[int], AbstractContextManager[Callable[[int, str], None]]]


def run(folder: Path, progress: Progress, *, steps: int, digits: int, device: str, seed: int) -> list[list[str]]:
    """Leave the results in `folder`, and return the table's rows."""
    choose_device(device)
    model_file, camera, labels_file, annotated, plot, results = paths = [folder / name for name in _FILES]
    for path in paths:
        check_writable(path)
    rng = np.random.default_rng(seed)
    training, passing = scene.split_digits(rng)
    with replacing(camera) as temporary:
        labels = scene.write_video(passing[:digits], temporary, rng)
    write_whole(labels_file, "frame,label\n" + "".join(f"{i},{label}\n" for i, label in enumerate(labels)))

    recipe = Recipe(pretrained=False, size=64, steps=steps, lr=2e-3, augmentation=DOMAINBED, flip=False, seed=seed)
    with tempfile.TemporaryDirectory() as data, progress(steps) as update:
        scene.write_folder(training, Path(data), rng)
        trained = train(data, recipe, device=device, on_step=lambda step, _: update(step, "training MobileNetV3"))
    if trained.steps < steps:
        raise KeyboardInterrupt
    save_model(trained.model, model_file)

    rows, curves = [], {}
    for method in ("none", "tent", "unidg-live"):
        shown = method == "unidg-live"
        stream = Stream(camera, trained.model, method=method, compare=shown, device=device, seed=seed)
        correct = curves[method] = list[bool]()
        with closing(AnnotatedVideo(annotated, lambda: scene.FPS)) as video, progress(len(labels)) as update:
            for prediction, label in zip(stream, labels, strict=True):
                correct.append(prediction.label == label)
                update(len(correct), f"streaming with {method}")
                if shown:
                    video.write(Scene(None, prediction.frame, (prediction,)))
        rows.append([method, *_percents(correct), str(stream.summary().steps), f"{stream.fps:.0f}"])

    with progress(1) as update, Predictor(trained.model, ask=True, device=device, seed=seed) as predictor:
        update(0, f"streaming with {_TAUGHT}")
        moments = Recording("camera", camera, labels_file).load(predictor.classes, {None: None}, None, seed)
        guesses = Person("asked", 0, predictor.classes, seed).attend(predictor, moments, _LABELS)
    curves[_TAUGHT] = [guess == label for guess, label in zip(guesses, labels, strict=True)]
    rows.append([_TAUGHT, *_percents(curves[_TAUGHT]), "", ""])

    window = max(1, len(labels) // 15)
    means = {
        name: np.convolve(right, np.full(window, 100 / window), "valid").tolist() for name, right in curves.items()
    }
    frames = [start + window / 2 for start in range(len(means["none"]))]
    accuracy_over_time([Panel("A simulated camera fades and fogs", frames, means)], plot)
    how = f"Seed {seed}, {len(labels)} frames, {stream.device}. The rate of unidg-live includes writing annotated.mp4."
    write_whole(results, f"{NOTICE}\n\n{markdown(HEADER, rows)}\n{how}\n")
    return rows


def _percents(correct: Sequence[bool]) -> list[str]:
    parts = (correct, correct[: len(correct) // 5], correct[-(len(correct) // 3) :])
    return [f"{sum(part) / len(part):.1%}" for part in parts]
