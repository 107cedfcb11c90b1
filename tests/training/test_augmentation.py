"""The augmenter, and leaving out what would erase a class."""

import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import pictures, tiny_model
from PIL import Image, ImageDraw, ImageFilter
from torchvision.transforms import functional as vision

import edgeunidg
from edgeunidg.bench import digits
from edgeunidg.data.layout import read_folder
from edgeunidg.pictures.augment import DOMAINBED, FIXED_CAMERA, Augmentation
from edgeunidg.pictures.resize import Resize
from edgeunidg.training.defaults import fitted_augmentation
from edgeunidg.training.erasure import harmless

COLOURS = [(50, 50, 50), (240, 30, 20), (250, 160, 10), (30, 220, 50)]


def wall():
    return Image.new("RGB", (32, 32), (110, 110, 105))


def lamp(colour, rng, radius=7, scene=None):
    picture = scene or wall()
    x, y = rng.integers(14, 18, 2)
    ImageDraw.Draw(picture).ellipse((x - radius, y - radius, x + radius, y + radius), colour)
    return picture


def small_lamp(colour, rng):
    scene = Image.fromarray(rng.integers(30, 220, (5, 5, 3), dtype=np.uint8)).resize((32, 32))
    return lamp(colour, rng, 2, scene)


def arrow(way, rng):
    picture = wall()
    x, y = rng.integers(14, 18, 2)
    ImageDraw.Draw(picture).polygon([(x + 10 * way, y), (x - 10 * way, y - 8), (x - 10 * way, y + 8)], "white")
    return picture


def lever(height, rng):
    picture = wall()
    ImageDraw.Draw(picture).rectangle((10, height, 21, height + 2), "black")
    return picture


def lit(level, rng):
    return Image.new("RGB", (32, 32), (level, level, level // 2))


def photographed(draw, states, count=20):
    rng = np.random.default_rng(0)
    labels = [label for label in range(len(states)) for _ in range(count)]
    drawn = [np.asarray(draw(states[label], rng).filter(ImageFilter.GaussianBlur(0.7))) for label in labels]
    noisy = [x * rng.uniform(0.95, 1.05) + rng.normal(0, 3, x.shape) for x in drawn]
    return [x.clip(0, 255).astype(np.uint8) for x in noisy], labels


def left_out(wanted, chosen):
    return wanted.kinds().keys() - chosen.kinds().keys()


@pytest.mark.parametrize(
    ("draw", "states", "erasing", "innocent"),
    [
        (lamp, COLOURS, "hue", "flip"),
        (small_lamp, COLOURS, "hue", "flip"),
        (lit, [150, 190], "brightness", "crop"),
        (lambda colour, rng: Image.new("RGB", (32, 32), colour), [(170, 90, 90), (185, 83, 83)], "saturation", "crop"),
        (arrow, [-1, 1], "flip", "hue"),
        (lever, [12, 15, 18], "crop", "brightness"),
        (lambda radius, rng: lamp("white", rng, radius), [9, 10], "crop", "flip"),
    ],
    ids=["colour", "small lamp", "brightness", "saturation", "handedness", "position", "size"],
)
def test_what_tells_the_classes_apart_is_never_changed(draw, states, erasing, innocent, caplog):
    caplog.set_level("INFO", "edgeunidg")
    dropped = left_out(DOMAINBED, harmless(DOMAINBED, tiny_model(), *photographed(draw, states), "abcd"))
    assert erasing in dropped and innocent not in dropped
    assert f"leaves out {erasing}: it makes '" in caplog.text


def test_light_and_colour_still_change_on_digits(scene):
    chosen = fitted_augmentation(edgeunidg.Recipe(), scene.model, read_folder(scene.data))
    assert left_out(DOMAINBED, chosen) <= {"flip", "crop"}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_hard_pair_does_not_cost_an_untrained_backbone_its_changes_of_light(seed):
    rng = np.random.default_rng(seed)
    drawn = [digit for digit in digits.split_digits(rng)[0] if digit[1] in "18"][:48]
    images = [Resize(32, 32)(digits._photograph(ink, rng.uniform(-1, 1), 0, rng)) for ink, _ in drawn]
    chosen = harmless(DOMAINBED, tiny_model(), images, [int(label == "8") for _, label in drawn], "18")
    assert left_out(DOMAINBED, chosen) <= {"flip", "crop"}


@pytest.mark.parametrize(("options", "flips"), [([], False), (["--flip"], True), (["--no-flip"], False)])
def test_train_mirrors_arrows_only_if_it_is_told_to(cli, tmp_path, options, flips):
    for number, (image, label) in enumerate(zip(*photographed(arrow, [-1, 1]), strict=True)):
        (tmp_path / f"data/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(tmp_path / f"data/{label}/{number}.png")
    quick = ["--backbone", "test_resnet", "--no-pretrained", "--size", 32, "--steps", 1]
    report = cli("train", "--data", tmp_path / "data", *quick, *options, "--out", tmp_path / "m").err
    used = edgeunidg.load_model(tmp_path / "m").provenance["trained_with"]
    assert used["flip"] == bool(used["augmentation"]["flip"]) == flips
    assert ("leaves out flip" in report) == (not options)


def test_a_stated_policy_is_not_questioned():
    assert fitted_augmentation(edgeunidg.Recipe(augmentation=DOMAINBED), tiny_model(), []) == DOMAINBED


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
@pytest.mark.parametrize("amount", [-0.25, 0.1])
def test_colour_jitter_is_torchvision_s(name, amount):
    """On a tensor, as Pillow's versions differ in how they round."""
    image, rng = pictures(1)[0], random.Random(0)
    rng.uniform = lambda low, high: amount
    expected = getattr(vision, f"adjust_{name}")(image.permute(2, 0, 1), amount if name == "hue" else 1 + amount)
    changed = Augmentation(**{name: 0.3})(image.numpy(), rng)
    differences = np.abs(changed.astype(int) - expected.permute(1, 2, 0).numpy())
    if name == "hue":  # both hold it in 8 bits, and round it differently
        assert differences.mean() < 1.5 and differences.max() <= 8
    else:  # we round the mean grey that contrast turns about, and it does not
        assert differences.mean() < (0.2 if name == "contrast" else 0.1) and differences.max() <= 1


@pytest.mark.parametrize("flip", [0.5, 0])
def test_half_are_mirrored_or_none(flip):
    image, rng = np.zeros((20, 30, 3), np.uint8), random.Random(0)
    image[:, :15] = 255
    views = np.stack([replace(DOMAINBED, flip=flip)(image, rng, Resize(8, 8)) for _ in range(64)])
    mirrored = (views[:, 0, 0, 0] < views[:, 0, 7, 0]).sum()
    assert 16 < mirrored < 48 if flip else mirrored == 0


@pytest.mark.parametrize("augmentation", [DOMAINBED, FIXED_CAMERA])
@pytest.mark.parametrize("shape", [(1, 1, 3), (9, 40, 3)])
def test_a_view_keeps_its_picture_s_size(augmentation, shape):
    assert augmentation(np.zeros(shape, np.uint8), random.Random(0)).shape == shape
