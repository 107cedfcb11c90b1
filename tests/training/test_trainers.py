from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
from helpers import pictures, timm_folder, tiny_model, write_domains

import edgeunidg
from edgeunidg.models.backbones import BACKBONES, short_name
from edgeunidg.models.pretrained import from_backbone, resolve_architecture
from edgeunidg.training.penalties import Coral, Miro, _stages


def test_coral_is_the_mean_gap_between_pairs_of_domains():
    model, images = tiny_model(), pictures(18)
    a, b, c = model.features(images).detach().numpy().reshape(3, 6, -1)
    gaps = [
        np.mean((x.mean(0) - y.mean(0)) ** 2) + np.mean((np.cov(x.T) - np.cov(y.T)) ** 2)
        for x, y in [(a, b), (a, c), (b, c)]
    ]
    assert Coral(3)(model, images)[1].item() == pytest.approx(np.mean(gaps), rel=1e-4)


@pytest.mark.parametrize("backbone", ["test_resnet", "test_vit", "test_convnext"])
def test_miro_starts_at_its_floor_and_grows_with_the_distance_from_the_pretrained(backbone):
    model, images = tiny_model(backbone), pictures(4)
    miro = Miro(model)
    floor = miro(model, images)[1].item()
    assert floor == pytest.approx(5 * np.log(0.1) / 2, rel=1e-3)  # the stem and four stages
    moved = deepcopy(model)
    next(moved.encoder.parameters()).data.normal_()
    assert miro(moved, images)[1].item() > floor + 1e-3


@pytest.mark.parametrize("name", BACKBONES)
def test_each_short_name_has_weights_in_timm_and_stages_for_miro(name):
    assert BACKBONES[name] in timm.list_pretrained() and short_name(resolve_architecture(name)) == name
    with torch.device("meta"):
        assert 5 <= len(_stages(timm.create_model(BACKBONES[name]))) <= 6


def test_a_short_name_builds_its_model():
    assert from_backbone("mobilenet-v3", "ab", 32, pretrained=False).head.in_features == 1024


def test_trainers_differ_only_by_their_penalty_and_batch_norm_can_be_frozen(cli, tmp_path):
    network = timm_folder(tmp_path / "backbone")
    common = ["--data", write_domains(tmp_path / "data"), "--backbone", tmp_path / "backbone", "--steps", 3]

    def trained(*options):
        cli("train", *common, "--batch-size", 4, "--lr", 1e-2, "--out", tmp_path / "m", *options)
        return edgeunidg.load_model(tmp_path / "m").encoder

    erm = trained()
    for trainer in ("coral", "miro"):
        assert not torch.equal(trained("--trainer", trainer).conv1[0].weight, erm.conv1[0].weight)
    torch.testing.assert_close(trained("--trainer", "coral", "--penalty", 0).state_dict(), erm.state_dict())
    assert not torch.equal(trained("--no-average").conv1[0].weight, erm.conv1[0].weight)
    frozen = trained("--batch-norm", "frozen")
    assert torch.equal(frozen.bn1.running_var, network.bn1.running_var)
    assert not torch.equal(frozen.bn1.weight, network.bn1.weight)
    assert not torch.equal(erm.bn1.running_var, network.bn1.running_var)
    one_domain = ["--data", tmp_path / "data/day", *common[2:], "--out", tmp_path / "m"]
    assert "needs two or more" in cli("train", *one_domain, "--trainer", "coral", status=2).err
    assert "Did you mean 'miro'" in cli("train", *one_domain, "--trainer", "mirro", status=2).err
