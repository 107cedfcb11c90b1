"""Each library's models, against that library's own outputs."""

import argparse
import json

import numpy as np
import pytest
import timm
import torch
import torchvision
from helpers import pictures, timm_folder, write_image
from PIL import Image
from safetensors.torch import load_file, save_file

import edgeunidg
from edgeunidg import UserError
from edgeunidg.models.pretrained import from_backbone

NAMES = {"id2label": {0: "cat", 1: "dog, of any kind", 2: "007"}}
PHOTO = Image.fromarray(pictures(1, 4)[0].numpy()).resize((96, 64), Image.Resampling.BICUBIC)
needs_safe_pickles = pytest.mark.skipif(torch.__version__ < "2.6", reason="needs a safe weights_only")


def disturbed(network):
    """New networks have zeros and ones, which would hide a weight that went astray."""
    with torch.no_grad():
        for name, tensor in network.state_dict().items():
            if tensor.is_floating_point() and (tensor.ndim < 2 or "bias" in name or "token" in name):
                tensor += 0.1 * torch.rand_like(tensor)
    return network.eval()


def through_a_file(model, tmp_path):
    edgeunidg.save_model(model, tmp_path / "model-file")
    return edgeunidg.load_model(tmp_path / "model-file")


def logits(model, photo=PHOTO):
    return model(torch.tensor(model.resize(np.asarray(photo)))[None])


def save_transformers(folder, kind, headless=False):
    import transformers as hf

    small = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8, **NAMES}
    stages = {"hidden_sizes": [64, 32, 48, 64], "depths": [1, 2, 1, 1], **NAMES}
    cropped = hf.BitImageProcessor(size={"shortest_edge": 40}, crop_size={"height": 32, "width": 32})
    convnext = hf.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8)
    config, processor = {
        "vit": (
            hf.ViTConfig(image_size=32, intermediate_size=50, **small),
            hf.ViTImageProcessor(size={"height": 32, "width": 32}, image_mean=[0.3, 0.4, 0.5]),
        ),
        "dinov2": (hf.Dinov2Config(image_size=56, **small), cropped),
        "resnet": (hf.ResNetConfig(**stages), convnext),
        "basic": (hf.ResNetConfig(layer_type="basic", **stages), convnext),
    }[kind]
    network = disturbed((hf.AutoModel if headless else hf.AutoModelForImageClassification).from_config(config))
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network, processor


@pytest.mark.parametrize("kind", ["vit", "dinov2", "resnet", "basic"])
def test_a_transformers_classifier_keeps_its_logits_preprocessing_and_names(tmp_path, kind):
    network, processor = save_transformers(tmp_path, kind)
    model = through_a_file(edgeunidg.import_model(tmp_path), tmp_path)
    ours = model.normalise(torch.tensor(model.resize(np.asarray(PHOTO)))[None])
    torch.testing.assert_close(logits(model), network(ours).logits, atol=1e-4, rtol=1e-4)
    assert (ours - processor(PHOTO, return_tensors="pt").pixel_values).abs().mean() < 0.02
    assert model.classes == tuple(NAMES["id2label"].values())


@pytest.mark.parametrize("kind", ["vit", "dinov2"])
def test_a_transformers_backbone_takes_another_size(tmp_path, kind):
    network, _ = save_transformers(tmp_path, kind, headless=True)
    model, images = from_backbone(str(tmp_path), "ab", 48), pictures(2, 48)
    more = {"interpolate_pos_encoding": True} if kind == "vit" else {}
    expected = network(model.normalise(images), **more).last_hidden_state[:, 0]
    torch.testing.assert_close(model.features(images)[:, :24], expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(UserError, match=r"classifier\.weight is missing.*--probe"):
        edgeunidg.import_model(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "detr"}, "type 'detr'"),
        ({"hidden_act": "silu"}, "hidden_act = 'silu'"),
        ({"problem_type": "regression"}, "for regression"),
        ({"num_hidden_layers": 3}, r"12 missing \(blocks\.2\."),
        ({"num_hidden_layers": 1}, r"12 left over \(blocks\.1\."),
        ({"intermediate_size": 7}, r"of another shape \(blocks\.0\.mlp"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_with_its_cause(tmp_path, change, message):
    save_transformers(tmp_path, "vit")
    (tmp_path / "config.json").write_text(json.dumps(json.loads((tmp_path / "config.json").read_text()) | change))
    with pytest.raises(UserError, match=message):
        edgeunidg.import_model(tmp_path)


@needs_safe_pickles
@pytest.mark.parametrize("name", ["mobilenet_v3_small", "resnet18"])
def test_a_fine_tuned_torchvision_checkpoint(tmp_path, name):
    network = torchvision.models.get_model(name, num_classes=3)
    if name == "resnet18":
        network.fc = torch.nn.Sequential(torch.nn.Dropout(), network.fc)
    weights = disturbed(network).state_dict(prefix="module.")
    torch.save({"epoch": 3, "state_dict": weights, "class_to_idx": {"b": 1, "a": 2, "c": 0}}, tmp_path / "best.pth")
    model = through_a_file(edgeunidg.import_model(tmp_path / "best.pth"), tmp_path)
    transform, photo = torchvision.models.get_model_weights(name).IMAGENET1K_V1.transforms(), PHOTO.resize((384, 256))
    torch.testing.assert_close(logits(model, photo), network(transform(photo)[None]), atol=1e-3, rtol=1e-3)
    assert model.classes == ("c", "b", "a") and model.blueprint.architecture == f"torchvision:{name}"


def test_a_state_dict_without_names_takes_them_from_the_user_or_the_folders(tmp_path, caplog):
    save_file(torchvision.models.mobilenet_v3_small(num_classes=2).state_dict(), path := tmp_path / "w.safetensors")
    for name in ("10", "9"):
        write_image(tmp_path / "data" / name / "a.png")
    assert edgeunidg.import_model(path, tmp_path / "data", size=32).classes == ("10", "9")
    assert "sorted as by ImageFolder" in caplog.text
    model = edgeunidg.import_model(path, classes=["open", "shut"], size=32)
    assert model.classes == ("open", "shut") and model.resize.height == 32
    with pytest.raises(UserError, match="has 2 outputs"):
        edgeunidg.import_model(path, classes=["open"])


class Hostile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@needs_safe_pickles
def test_a_pickle_never_runs_code_and_each_refusal_has_its_own_cause(tmp_path, monkeypatch):
    torch.save({"weight": torch.ones(1), "hook": Hostile(tmp_path / "ran")}, tmp_path / "hostile.pth")
    torch.save({"args": argparse.Namespace()}, tmp_path / "args.pt")
    torch.save({"epoch": 3}, tmp_path / "empty.pt")
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "script.pt")
    (tmp_path / "junk.pth").write_text("junk")
    (tmp_path / "classifier.onnx").write_text("a graph")
    causes = {
        "hostile.pth": "could run code",
        "args.pt": "argparse.Namespace",
        "empty.pt": "no state dict",
        "script.pt": "TorchScript",
        "junk.pth": "damaged",
        "classifier.onnx": "an ONNX graph",
        "absent.pth": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(UserError, match=cause):
            edgeunidg.import_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    for name, cause in {"classifier.onnx": "an ONNX graph", "empty.pt": "edgeunidg import"}.items():
        with pytest.raises(UserError, match=cause) as refusal:
            edgeunidg.load_model(tmp_path / name)
        assert "damaged" not in str(refusal.value).replace(str(tmp_path), "")
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.5.1"))
    with pytest.raises(UserError, match=r"torch 2\.6 or later"):
        edgeunidg.import_model(tmp_path / "empty.pt")


def rewrite(folder, weights=lambda x: x, config=lambda x: None, encoding="utf-8"):
    save_file(weights(load_file(folder / "model.safetensors")), folder / "model.safetensors")
    config(settings := json.loads((folder / "config.json").read_text()))
    (folder / "config.json").write_text(json.dumps(settings), encoding=encoding)


def classes_in_arguments(config):
    config["model_args"]["num_classes"] = config.pop("num_classes")
    config["pretrained_cfg"]["num_classes"] = 1000


@pytest.mark.parametrize(
    "change",
    [
        {"weights": lambda weights: {f"model._orig_mod.{name}": x for name, x in weights.items()}},
        {"encoding": "utf-8-sig"},
        {"encoding": "utf-16"},
        {"config": classes_in_arguments},
        {"config": lambda config: config.update(id2label=dict(enumerate(config.pop("label_names"))))},
    ],
)
def test_a_timm_folder_as_people_leave_it(tmp_path, change):
    timm_folder(tmp_path)
    clean = edgeunidg.import_model(tmp_path)
    rewrite(tmp_path, **change)
    assert edgeunidg.import_model(tmp_path).fingerprint() == clean.fingerprint()
    assert edgeunidg.import_model(tmp_path / "model.safetensors").fingerprint() == clean.fingerprint()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": lambda w: {k: x for k, x in w.items() if not k.startswith("fc")}}, r"fc\.weight is missing"),
        ({"weights": lambda w: {k: x for k, x in w.items() if k != "bn1.bias"}}, r"1 missing \(bn1\.bias\)"),
        ({"weights": lambda w: w | {"extra.weight": torch.ones(1)}}, r"1 left over \(extra\.weight\)"),
        ({"config": lambda config: config.update(num_classes=5)}, r"fc\.weight"),
        ({"config": lambda config: config.update(label_names=["one"])}, "3 classes but 1 names"),
        ({"config": lambda config: config.pop("architecture")}, "no `architecture`"),
    ],
)
def test_no_weight_is_left_random_in_silence(tmp_path, change, message):
    timm_folder(tmp_path)
    rewrite(tmp_path, **change)
    with pytest.raises(UserError, match=message):
        edgeunidg.import_model(tmp_path)


def check_parity(tmp_path, architecture, size):
    network = disturbed(timm_folder(tmp_path, architecture, size=size))
    save_file(
        {name: x.contiguous().clone() for name, x in network.state_dict().items()}, tmp_path / "model.safetensors"
    )
    model, images = through_a_file(edgeunidg.import_model(tmp_path), tmp_path), pictures(1, size)
    with torch.no_grad():
        torch.testing.assert_close(model(images), network(model.normalise(images)), atol=1e-4, rtol=1e-4)
    return model, images


def test_attention_biases_are_never_stale(tmp_path):
    model, images = check_parity(tmp_path, "tiny_vit_5m_224", 64)
    with torch.no_grad():
        before = model.features(images)
        for biases in (x for name, x in model.named_parameters() if "attention_biases" in name):
            biases.normal_(std=10)
        assert not torch.equal(model.features(images), before)


SMALL = """botnet26t_256 coat_lite_tiny crossvit_tiny_240 levit_128s efficientformer_l1 efficientformerv2_s0
    efficientvit_m0 efficientvit_b0 tiny_vit_5m_224 deit_tiny_distilled_patch16_224 edgenext_xx_small fastvit_t8
    fasternet_t0 ghostnet_050 hgnetv2_b0 mobilevit_xxs mobileone_s0 repghostnet_050 repvit_m0_9 starnet_s050
    swiftformer_xs shvit_s1 regnetx_002 rexnet_100 tinynet_e lcnet_035 mobilenetv4_conv_small pit_ti_distilled_224
    pvt_v2_b0 poolformer_s12 mambaout_femto xcit_nano_12_p16_224 gcvit_xxtiny maxvit_rmlp_pico_rw_256
    eva02_tiny_patch14_224 vit_tiny_patch16_224 gmlp_ti16_224 visformer_tiny dla46_c densenet121 hardcorenas_a
    ese_vovnet19b_dw hrnet_w18_small resnet10t resnest14d skresnet18 test_nfnet test_byobnet convnext_atto
    convit_tiny cait_xxs24_224 inception_next_atto swin_tiny_patch4_window7_224 swinv2_tiny_window8_256
    focalnet_tiny_srf twins_svt_small nest_tiny mvitv2_tiny hiera_tiny_224 davit_tiny"""


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL.split())
def test_the_families_of_timm(tmp_path, name):
    check_parity(tmp_path, name, timm.get_pretrained_cfg(name).input_size[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["google/vit-base-patch16-224", "microsoft/resnet-50"])
def test_the_hub_s_checkpoints(name):
    import transformers as hf

    model, network = edgeunidg.import_model(name), hf.AutoModelForImageClassification.from_pretrained(name)
    pixels = hf.AutoImageProcessor.from_pretrained(name)(photo := PHOTO.resize((384, 256)), return_tensors="pt")
    torch.testing.assert_close(logits(model, photo).softmax(1), network(**pixels).logits.softmax(1), atol=0.01, rtol=0)
    assert model.classes[0] == "tench"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    """convnext_tiny densenet121 efficientnet_b1 efficientnet_v2_s maxvit_t mobilenet_v2 mobilenet_v3_large
    regnet_y_400mf resnet34 resnext50_32x4d shufflenet_v2_x1_0 swin_t swin_v2_t vit_b_32""".split(),  # noqa: SIM905
)
def test_the_families_of_torchvision(tmp_path, name):
    network = disturbed(torchvision.models.get_model(name, num_classes=3))
    save_file(network.state_dict(), tmp_path / "weights.safetensors")
    model = through_a_file(edgeunidg.import_model(tmp_path / "weights.safetensors"), tmp_path)
    images = pictures(1, model.resize.height)
    with torch.no_grad():
        torch.testing.assert_close(model(images), network(model.normalise(images)), atol=1e-4, rtol=1e-4)
    assert model.blueprint.architecture == f"torchvision:{name}"


def test_a_size_that_a_model_cannot_be_built_at_is_not_blamed_on_the_hub():
    with pytest.raises(UserError, match=r"Cannot load nest_tiny.*the size"):
        from_backbone("nest_tiny", ["a", "b"], 50)
