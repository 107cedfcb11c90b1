import json

import pytest
import torch
from helpers import FIXTURES, pictures, same_state, timm_folder, tiny_model, write_image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import edgeunidg
from edgeunidg import UserError
from edgeunidg.models.statistics import measure


def test_a_saved_model_comes_back_whole(tmp_path):
    model = tiny_model()
    edgeunidg.save_model(model, tmp_path / "new/model.safetensors")
    loaded = edgeunidg.load_model(tmp_path / "new/model.safetensors")
    assert loaded.fingerprint() == model.fingerprint()
    assert same_state(vars(loaded.statistics), vars(model.statistics))
    assert torch.equal(loaded(pictures(3)), model(pictures(3)))


def test_format_1_still_opens():
    model = edgeunidg.load_model(FIXTURES / "model-v1.safetensors")
    expected = json.loads((FIXTURES / "model-v1.json").read_text())
    ramp = torch.arange(32 * 32 * 3).reshape(1, 32, 32, 3).remainder(251).to(torch.uint8)
    assert list(model.classes) == expected["classes"]
    assert model(ramp)[0].tolist() == pytest.approx(expected["logits"], abs=1e-4)
    assert model.statistics.counts.tolist() == expected["counts"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[:-900] + bytes([b[-900] ^ 1]) + b[-899:],
        lambda b: b[::-1],
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage):
    (tmp_path / "m").write_bytes(damage((FIXTURES / "model-v1.safetensors").read_bytes()))
    with pytest.raises(UserError, match="damaged"):
        edgeunidg.load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "Upgrade edgeunidg"),
        ({"architecture": "hf-hub:some/thing"}, "does not have"),
        ({"classes": ["one"]}, "damaged"),
        ({"resize": {"height": 10**6, "width": 10**6}}, "damaged"),
    ],
)
def test_a_description_that_cannot_be_followed_is_refused(tmp_path, change, message):
    with safe_open(FIXTURES / "model-v1.safetensors", "pt") as file:
        description = json.loads(file.metadata()["edgeunidg"]) | change
    save_file(load_file(FIXTURES / "model-v1.safetensors"), tmp_path / "m", {"edgeunidg": json.dumps(description)})
    with pytest.raises(UserError, match=message):
        edgeunidg.load_model(tmp_path / "m")


@pytest.mark.parametrize(
    ("architecture", "arguments"),
    [
        ("mobilenetv3_small_050", {"bn_eps": 0.01}),
        ("test_vit", {"img_size": 32}),
        ("test_convnext", {}),
        ("deit_tiny_distilled_patch16_224", {"img_size": 32, "depth": 1}),  # two heads
        ("dla46_c", {}),  # a convolution for a head
    ],
)
def test_an_imported_model_gives_timm_s_logits(tmp_path, architecture, arguments):
    network = timm_folder(tmp_path / "timm", architecture, **arguments)
    edgeunidg.save_model(edgeunidg.import_model(tmp_path / "timm"), tmp_path / "m")
    model, images = edgeunidg.load_model(tmp_path / "m"), pictures(3)
    x = (images / 255 - torch.tensor([0.4, 0.5, 0.6])) / torch.tensor([0.2, 0.3, 0.4])
    torch.testing.assert_close(model(images), network(x.permute(0, 3, 1, 2)), atol=1e-4, rtol=1e-4)
    assert model.classes == ("cat", "dog", "007") and model.statistics is None


def test_folders_match_classes_by_name_and_a_missing_class_is_pooled(tmp_path, caplog):
    timm_folder(tmp_path / "timm")
    write_image(tmp_path / "data/7/a.png", (0, 0, 0))
    write_image(tmp_path / "data/Cat/a.png", (255, 255, 255))
    write_image(tmp_path / "data/zebra/a.png")
    statistics = edgeunidg.import_model(tmp_path / "timm", tmp_path / "data").statistics
    assert statistics.counts.tolist() == [1, 0, 1]
    assert not torch.equal(statistics.mean[0], statistics.mean[2])
    torch.testing.assert_close(statistics.mean[1], (statistics.mean[0] + statistics.mean[2]) / 2)
    assert "pooled statistics: dog" in caplog.text and "zebra" in caplog.text


def test_statistics_are_those_of_each_class():
    model, images, labels = tiny_model(classes=2), pictures(10), torch.tensor([0, 1, 1, 1, 0, 1, 1, 0, 1, 1])
    statistics = measure(model, zip(images.split(4), labels.split(4), strict=True))
    stem = model.encoder.conv1[0](model.normalise(images[labels == 0]))
    z = model.features(images)
    torch.testing.assert_close(statistics.mean[0, : stem.shape[1]], stem.mean((0, 2, 3)))
    torch.testing.assert_close(statistics.square[0, : stem.shape[1]], (stem**2).mean((0, 2, 3)))
    torch.testing.assert_close(statistics.prototypes[1], (z / z.norm(dim=1, keepdim=True))[labels == 1].mean(0))
    torch.testing.assert_close(statistics.centre, z.mean(0))
