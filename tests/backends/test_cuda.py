"""The CUDA path: on the GPU if there is one, and otherwise on a pretend one."""

import gc
import warnings
from itertools import islice

import numpy as np
import pytest
import torch
from helpers import on_any_gpu, pretend_only, read_video
from pretend_gpu import Fault, pretend_gpu

import edgeunidg
from edgeunidg.backends.devices import choose_device
from edgeunidg.backends.graphs import GraphEngine
from edgeunidg.bench.speed.synthetic import Synthetic
from edgeunidg.errors import out_of_memory
from edgeunidg.exporters import session

GPU = torch.device("cuda", 0)
JETSON_FULL = 'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "c10/cuda/CUDACachingAllocator.cpp":838'


@pytest.fixture(scope="module")
def frames(scene):
    return read_video(scene.video)[700::3]


def agreement(ours, theirs):
    return np.mean([a.label == b.label for a, b in zip(ours, theirs, strict=True)])


@on_any_gpu
@pytest.mark.parametrize("method", ["none", "tent", "tast", "unidg", "unidg-live"])
def test_a_stream_gives_the_cpu_s_labels_and_a_state_that_it_can_use(scene, frames, tmp_path, method):
    def play(device, **options):
        given = {"method": method, "reference": "torch", "mixed_precision": False, "batch_size": 8, "learn_batch": 8}
        stream = edgeunidg.stream(frames[:52], scene.model, device=device, compare=True, **given, **options)
        return stream, list(stream)

    stream, predictions = play("cuda", state=tmp_path)
    assert "fp32, CUDA graphs" in stream.device and bool(stream.summary().steps) == (method != "none")
    assert agreement(predictions, play("cpu")[1]) > 0.9
    assert agreement(*(play(device, state=tmp_path, freeze=True)[1] for device in ("cuda", "cpu"))) > 0.9


@on_any_gpu
@pytest.mark.parametrize("reference", ["auto", "onnx"])
def test_the_defaults_agree_with_the_cpu_for_several_regions(scene, frames, reference):
    def play(device):
        with edgeunidg.Predictor(scene.model, device=device, reference=reference, batch_size=3, learn_batch=8) as own:
            return own, [p for i in range(0, 90, 3) for p in own.predict_batch([frames[i], frames[0], frames[-i]])]

    predictor, predictions = play("cuda")
    assert "fp16, CUDA graphs" in predictor.device and (reference == "auto" or session.CUDA in predictor.reference)
    assert agreement(predictions, play("cpu")[1]) > 0.9


@on_any_gpu
def test_a_camera_learns_beside_prediction(scene):
    with edgeunidg.stream(Synthetic(hold=1, live=True), scene.model, learn_batch=8, device="cuda") as stream:
        assert any(stream.summary().steps >= 2 for _ in islice(stream, 20_000))
    assert "CUDA graphs" in stream.device


@on_any_gpu
@pytest.mark.parametrize("trainer", ["erm", "miro"])
def test_training_gives_a_model_on_the_cpu(scene, trainer):
    recipe = edgeunidg.Recipe(backbone="test_resnet", pretrained=False, size=32, steps=2, trainer=trainer)
    model = edgeunidg.train(scene.data, recipe, device="cuda", workers=0).model
    assert model(model.blank(1)).isfinite().all() and model.head.weight.is_cpu and model.statistics.mean.is_cpu


@on_any_gpu
def test_a_captured_encoder_takes_any_number_of_images_in_one_shape():
    lengths = set()
    run = GraphEngine(GPU).capture_encoder(lambda x: lengths.add(len(x)) or -x, torch.ones(4, 1, device=GPU))
    for count in (1, 3, 4, 5, 8, 11):
        images = torch.arange(float(count), device=GPU)[:, None]
        assert run(images).tolist() == (-images).tolist()
    assert lengths == {4}


@on_any_gpu
def test_nothing_is_collected_during_a_capture():
    seen = []
    run = GraphEngine(GPU).capture(lambda x: seen.append(gc.isenabled()) or -x, torch.ones(2, device=GPU))
    assert run(torch.arange(2.0, device=GPU)).tolist() == [0, -1] and seen == [True] * 3 + [False] and gc.isenabled()


@pytest.mark.skipif(torch.cuda.is_available(), reason="the real one is in use")
@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x, host: x + host, "mixes"),
        (lambda x, host: x + torch.ones(2), "mixes"),
        (lambda x, host: x.numpy(), "numpy cannot"),
        (lambda x, host: x * x.sum().item(), "needs values"),
        (lambda x, host: x[x > 0], "needs values"),
        (lambda x, host: x.cpu(), "a copy between"),
        (lambda x, host: x * host[0], "with a CPU tensor"),
        (lambda x, host: host.add_(1), "changes a CPU tensor"),
        (lambda x, host: torch.tensor([1], device=x.device), "a copy from the host"),
    ],
)
def test_the_pretend_gpu_finds_faults(step, message):
    with pretend_gpu(), pytest.raises(Fault, match=message):
        host = torch.ones(2)
        GraphEngine(GPU).capture(lambda x: step(x, host), torch.ones(2, device=GPU))


@pretend_only
@pytest.mark.parametrize("message", ["operation not permitted when stream is capturing", JETSON_FULL])
def test_a_failed_capture_runs_eagerly_unless_memory_has_run_out_and_spares_other_graphs(caplog, message):
    def step(x):
        if not gc.isenabled():
            raise RuntimeError(message)
        return -x

    engine, x = GraphEngine(GPU), torch.ones(1, device=GPU)
    other = GraphEngine(GPU).capture(torch.neg, x)
    if message == JETSON_FULL:
        with pytest.raises(RuntimeError) as error:
            engine.capture(step, x)
        assert out_of_memory(error.value)
    else:
        assert engine.capture(step, x)(x).tolist() == [-1]
        assert engine.failed and "capture failed (operation not permitted" in caplog.text
    assert other(x).tolist() == [-1]


def test_auto_passes_over_a_gpu_that_torch_has_no_kernels_for(monkeypatch, caplog):
    def no_kernels(*size, device):
        warnings.warn("sm_61 is not compatible with the current PyTorch installation", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    for name, answer in {"is_available": True, "device_count": 1, "get_device_name": "GTX 1060"}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(torch, "ones", no_kernels)
    assert choose_device("auto").type == "cpu" and "no kernels for GTX 1060" in caplog.text
    with pytest.raises(edgeunidg.UserError, match="no kernels for GTX 1060"):
        choose_device("cuda")


def test_a_torch_and_an_onnx_runtime_for_different_cudas_are_named(monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(session.onnxruntime(), "cuda_version", "12.2", raising=False)
    assert "built for CUDA 12.2, and torch for CUDA 13.0" in session.why_no_cuda()
