"""One GPU for several cameras, versions and providers."""

import gc
import io
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import onnxruntime
import psutil
import pytest
import torch
from busy_site import COLUMNS, BusySite, play_everything
from helpers import on_any_gpu, pictures, pretend_only, tiny_model, wait_for
from pretend_gpu import Fault

import edgeunidg
from edgeunidg.backends import reference, tensorrt
from edgeunidg.backends.graphs import GraphEngine
from edgeunidg.bench.tables import markdown
from edgeunidg.exporters.export import convert
from edgeunidg.exporters.runtime import CUDA, open_graph
from edgeunidg.gpu import own, run
from edgeunidg.models.checkpoint import save_model
from edgeunidg.state.versions import MODEL, Version, Versions

GPU = torch.device("cuda", 0)
OWNER = {"edgeunidg-gpu"}


@pytest.fixture(scope="module")
def graph():
    return convert(tiny_model(), "features")[0]


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Has TensorRT installed. Gives the engines that have been built."""
    monkeypatch.setenv("EDGEUNIDG_CACHE", str(tmp_path))
    monkeypatch.setattr(tensorrt, "version", lambda: "10.3")
    (tmp_path / "builds").touch()
    return lambda: list(map(Path, (tmp_path / "builds").read_text().splitlines()))


def test_what_the_gpu_s_thread_owns_is_made_used_and_freed_there():
    threads = []

    class Thing:
        size = len  # callable, but no method

        def __init__(self, fail=False):
            self.use()
            if fail:
                raise ValueError("it failed")

        def use(self):
            threads.append(threading.current_thread().name)

        __del__ = use

    thing = own(Thing)
    run(thing.use)  # a turn within a turn
    thing.use()
    assert thing.size is len
    del thing
    with pytest.raises(ValueError, match="it failed") as kept:
        own(lambda: Thing(fail=True))
    assert kept and threads == [*OWNER] * 6


@on_any_gpu
def test_two_cameras_change_versions_while_they_learn_and_are_taught(scene, tmp_path, gpu):
    with closing(BusySite(scene, tmp_path, "cuda")) as site:
        captures = gpu and gpu.captures
        site.teach(3)
        assert captures == (gpu and gpu.captures), "a change of the head took a capture"
        first = weakref.ref(site.runners["left"].backend)
        site.change_versions()
        site.learn()
        assert all("CUDA graphs" in row[1] for row in site.judge())
        gc.collect()
        assert first() is None
    assert not gpu or gpu.threads == OWNER


@pytest.mark.slow
@pytest.mark.timeout(900)
@pretend_only
def test_the_gpu_check_s_site_passes_on_the_pretend_gpu(scene, exported, tmp_path, gpu):
    """With `auto`, the fine-tuning's own process takes the CPU."""
    rows, _ = play_everything(scene, tmp_path, "auto", exported)
    assert all(row[1].startswith("cuda:0") for row in rows) and sum(int(row[3]) for row in rows) >= 12
    assert "| runner" in markdown(COLUMNS, rows)
    assert gpu.threads == OWNER and next(gpu.streams) > 32


@on_any_gpu
def test_a_graph_outlives_later_ones_from_the_same_stream():
    engine, x = GraphEngine(GPU), torch.ones(64, 64, device=GPU)
    first = engine.capture(torch.mm, x, x)
    for _ in range(33):
        engine.capture(torch.mm, x, x)
    assert (first(x, x) == 64).all()


@pretend_only
@pytest.mark.parametrize("kind", ["export", "classes"])
def test_onnx_runtime_s_sessions_stay_in_the_gpu_s_thread(exported, backbone, gpu, kind):
    model = {"model": exported} if kind == "export" else {"classes": ["a", "b"], "backbone": backbone}
    with edgeunidg.Predictor(**model, device="cuda", adapt_budget=1) as predictor:
        predictor.teach((images := pictures(40).numpy())[0], predictor.classes[0])
        predictor.predict_batch(images)
        assert CUDA in predictor.reference
    del predictor
    gc.collect()
    assert gpu.threads == OWNER


@pretend_only
def test_other_threads_keep_stdout_while_a_session_opens(graph, monkeypatch):
    def preload():
        sys.stdout.write("a library is missing")
        with ThreadPoolExecutor(1) as camera:
            camera.submit(lambda: sys.stdout.write("a record"))

    monkeypatch.setattr(onnxruntime, "preload_dlls", preload)
    monkeypatch.setattr(sys, "stdout", out := io.StringIO())
    monkeypatch.setattr(sys, "stderr", err := io.StringIO())
    open_graph(graph, 1, 0)
    assert (out.getvalue(), err.getvalue()) == ("a record", "a library is missing")


@pretend_only
def test_a_camera_goes_on_while_an_engine_is_built_and_closing_ends_the_build(builds, tmp_path, monkeypatch, gpu):
    model, versions, image = tiny_model(), Versions(tmp_path / "state"), pictures(1).numpy()[0]
    with edgeunidg.Predictor(model, method="none", reference="tensorrt", state=versions.state) as predictor:
        monkeypatch.setenv("PRETEND_BUILD_WAITS", str(building := tmp_path / "building"))
        with versions.adding(Version(base=model.fingerprint(), previous=0, labels={}, time=0, detail="")) as folder:
            save_model(model, folder / MODEL)
        wait_for(lambda: predictor.predict(image) and building.exists())
        assert predictor.predict(image).label and predictor.version == 0 and "Tensorrt" in predictor.reference
    assert not [x for x in psutil.Process().children() if "pretend_providers" in " ".join(x.cmdline())]
    assert builds()[0].exists() and gpu.threads == OWNER


@pretend_only
def test_the_tensorrt_cache_is_keyed_checked_and_rebuilt(graph, builds, monkeypatch):
    def is_built(model, batch_size=2, half=True, gpu="Orin", version="10.3"):
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: gpu)
        monkeypatch.setattr(tensorrt, "version", lambda: version)
        before = len(builds())
        reference.open_tensorrt(graphs[model], model, GPU, batch_size, half)
        return len(builds()) > before

    def build_here(job, title, function, **arguments):
        """Spares two dozen processes their start."""
        with monkeypatch.context() as patch:
            patch.setattr(onnxruntime, "InferenceSession", onnxruntime.InferenceSession.__base__)
            tensorrt.build(**arguments)

    monkeypatch.setattr(tensorrt.Job, "run", build_here)
    model, other = tiny_model(), tiny_model()
    other.encoder.conv1[0].weight.data *= -1
    graphs = {model: graph, other: convert(other, "features")[0]}
    assert is_built(model) and not is_built(model) and is_built(other)
    assert all(is_built(model, **x) for x in ({"batch_size": 1}, {"half": False}, {"gpu": "H100"}, {"version": "11"}))
    engine = builds()[0]
    for content in (b"cut short", graphs[other]):
        engine.write_bytes(content)
        assert is_built(model) and not is_built(model)
    for file in (engine, engine.parent / "complete"):
        file.unlink()
        assert is_built(model)
    with pytest.raises(RuntimeError, match="not installed"):
        is_built(model, version=None)
    graphs[model], before = graphs[other], len(builds())  # a new engine that misses parity is not built again
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"refused, as .*differs from torch"):
            is_built(model, gpu="Thor")
    assert len(builds()) == before + 1


@contextmanager
def capturing(graph, stream=None):
    gc.disable()
    try:
        with torch.cuda.graph(graph, stream=stream or torch.cuda.Stream()):
            yield
    finally:
        gc.enable()


@pretend_only
@pytest.mark.parametrize("what", ["a capture", "a replay", "waiting for the whole GPU", "opening an ONNX Runtime"])
def test_the_pretend_gpu_lets_no_other_thread_spoil_a_capture(graph, gpu, what):
    spoil = {
        "a capture": lambda: capturing(torch.cuda.CUDAGraph()).__enter__(),
        "a replay": torch.cuda.CUDAGraph().replay,
        "waiting for the whole GPU": torch.cuda.synchronize,
        "opening an ONNX Runtime": lambda: onnxruntime.InferenceSession(graph, providers=[CUDA]),
    }[what]
    with ThreadPoolExecutor(1) as other, capturing(torch.cuda.CUDAGraph()):
        error = other.submit(spoil).exception()
    assert isinstance(error, Fault) and gpu.faults.pop().startswith(what)


@pretend_only
def test_the_pretend_gpu_frees_a_stream_s_workspace_with_any_graph_from_it(gpu):
    stream, x = torch.cuda.Stream(), torch.ones(2, 2, device=GPU)
    graphs = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
    for index in range(2):
        with capturing(graphs[index], stream):
            x.mm(x)
    graphs[1].replay()
    del graphs[0]
    with pytest.raises(Fault, match="workspace"):
        graphs[0].replay()
    gpu.faults.clear()
