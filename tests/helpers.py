import json
import shutil
import sys
import threading
import time
from copy import deepcopy
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import timm
import torch
from PIL import Image, ImageDraw, ImageFilter
from safetensors.torch import save_file

import edgeunidg
from edgeunidg.backends.eager import EagerEngine
from edgeunidg.bench import digits
from edgeunidg.bench.scenarios.ablations import find_variant
from edgeunidg.models.pretrained import from_backbone
from edgeunidg.models.statistics import measure

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests/fixtures"
needs_cuda = pytest.mark.cuda
on_any_gpu = pytest.mark.cuda(or_pretend=True)


def pretend_only(test):
    return pytest.mark.skipif(torch.cuda.is_available(), reason="the real GPU is in use")(on_any_gpu(test))


def make_scene(root):
    """Labelled digits, a 1,210-frame video of others in rising fog, and a small model trained on the first.

    Training gives another model on each kind of CPU, and accuracies that differ by many points. So this one is kept
    as a file. It is a narrow `test_resnet`, and its provenance has the recipe.
    """
    rng = np.random.default_rng(0)
    training, passing = digits.split_digits(rng)
    (root / "train").mkdir()
    digits.write_folder(training, root / "train", rng)
    truth = digits.write_video(passing[:121], root / "video.mp4", rng)
    (root / "labels.csv").write_text("frame,label\n" + "".join(f"{i},{x}\n" for i, x in enumerate(truth)))
    shutil.copy(FIXTURES / "digits.safetensors", root / "model.safetensors")
    return SimpleNamespace(
        data=root / "train",
        video=root / "video.mp4",
        labels=root / "labels.csv",
        truth=truth,
        held_out=passing,
        model_file=root / "model.safetensors",
        model=edgeunidg.load_model(root / "model.safetensors"),
    )


def pictures(count, size=32, seed=0):
    """Distinct patches of colour, as a uint8 batch."""
    patches = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return (255 * torch.nn.functional.interpolate(patches, size)).permute(0, 2, 3, 1).to(torch.uint8).contiguous()


def lamp(rng, colour=(250, 250, 200), light=(0.7, 1.05), left=9, wobble=2):
    picture = Image.new("RGB", (32, 32), (110, 110, 105))
    x, y = rng.integers(-wobble, wobble + 1, 2) + np.array([left, 9])
    ImageDraw.Draw(picture).ellipse((x, y, x + 14, y + 14), colour)
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(1))) * rng.uniform(*light)
    return (pixels + rng.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def tiny_model(backbone="test_resnet", classes=4, statistics=True):
    return deepcopy(_tiny_model(backbone, classes, statistics))


@cache
def _tiny_model(backbone, classes, statistics):
    torch.manual_seed(0)
    model = from_backbone(backbone, [f"c{i}" for i in range(classes)], 32, pretrained=False)
    with torch.no_grad():
        for _ in range(30):  # settles BatchNorm's running statistics
            model.train()(pictures(32))
    model.eval()
    if statistics:
        model.statistics = measure(model, [(pictures(64), torch.arange(64) % classes)])
    return model


@cache
def confident_model(backbone="test_resnet", statistics=True):
    """Sure of some pictures, and of every class, for the methods that learn only from those. Do not change it."""
    model = tiny_model(backbone, statistics=statistics)
    with torch.no_grad():
        model.head.weight *= 2 / model(pictures(32)).std(0).mean()
        model.head.bias -= model(pictures(32)).mean(0)
    return model


def make_adapter(method, model, engine=None, batch_size=32, **options):
    engine = engine or EagerEngine()
    frozen = engine.place(model)
    kind = find_variant(method) if isinstance(method, str) else method
    return kind(model, lambda images: engine.encode(frozen, images), engine, batch_size, **options)


def adapt(adapter, images):
    """Predict a batch and learn from it, as a stream does."""
    logits = adapter.step(images)
    adapter.learn()
    return logits


def same_state(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def write_image(path, colour=(200, 30, 30), size=(24, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path)
    return path


def write_domains(folder, domains=("day", "dusk", "night"), classes=("c0", "c1")):
    """Ten distinct pictures for each domain and class."""
    for seed, place in enumerate(folder / domain / name for domain in domains for name in classes):
        place.mkdir(parents=True)
        for number, image in enumerate(pictures(10, seed=seed)):
            Image.fromarray(image.numpy()).save(place / f"{number}.png")
    return folder


def write_video(path, frames, fps=10):
    height, width = frames[0].shape[:2]
    codec = "MJPG" if path.suffix == ".avi" else "mp4v"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*codec), fps, (width, height))
    for frame in frames:
        writer.write(np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path


def read_video(path):
    capture, frames = cv2.VideoCapture(str(path)), []
    while (frame := capture.read()[1]) is not None:
        frames.append(frame[..., ::-1])
    return frames


def timm_folder(folder, architecture="test_resnet", classes=("cat", "dog", "007"), size=32, **arguments):
    """Saves a random timm model as the hub would hold it, and returns it."""
    network = timm.create_model(architecture, num_classes=len(classes), **arguments).eval()
    config = {
        "architecture": architecture,
        "num_classes": len(classes),
        "label_names": list(classes),
        "model_args": arguments,
        "pretrained_cfg": {
            "input_size": [3, size, size],
            "mean": [0.4, 0.5, 0.6],
            "std": [0.2, 0.3, 0.4],
            "crop_pct": 1.0,
            "crop_mode": "squash",
            "interpolation": "bilinear",
        },
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    save_file({name: x.clone() for name, x in network.state_dict().items()}, folder / "model.safetensors")
    return network


def command(*arguments):
    return [sys.executable, "-m", "edgeunidg", *map(str, arguments)]


def our_threads():
    """But for the GPU's, which lasts as long as the process."""
    return [x.name for x in threading.enumerate() if x.name.startswith("edgeunidg") and x.name != "edgeunidg-gpu"]


def wait_for(condition, seconds=60):
    """Its first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def labelled(text):
    return [record for record in records(text) if "event" not in record]


def records(text):
    return [json.loads(line) for line in text.splitlines()]
