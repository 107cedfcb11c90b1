import gc
import logging
import os
import shutil
import signal
import sys
from contextlib import closing, nullcontext

import numpy as np
import pytest
import rig
import torch
from helpers import ROOT, make_scene, read_video, timm_folder
from hypothesis import settings
from PIL import Image
from pretend_gpu import pretend_gpu

import edgeunidg
from edgeunidg.backends.general import GeneralEncoder
from edgeunidg.cli.app import main
from edgeunidg.config import PredictorConfig
from edgeunidg.runtime.teachers.scorer import Scorer

if "PYTEST_XDIST_WORKER" in os.environ:  # the tests are already side by side, and their models are tiny
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    os.nice(max(0, 18 - os.nice(0)))  # or a job of low priority would wait for all the other tests

gc.freeze()  # so that each collection need not go through torch's objects
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--pretend-gpu", action="store_true", help="run the tests that need a real GPU on a pretend one")


def missing_gpu(item):
    return not torch.cuda.is_available() and item.get_closest_marker("cuda")


def pytest_runtest_setup(item):
    """Before any fixture is made for it."""
    if (marker := missing_gpu(item)) and not (
        marker.kwargs.get("or_pretend") or item.config.getoption("--pretend-gpu")
    ):
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def gpu(request):
    """The pretend one, if that is in use."""
    with pretend_gpu() if missing_gpu(request.node) else nullcontext() as pretend:
        yield pretend


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEUNIDG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the research datasets and models in ../shared are absent")
    return folder


@pytest.fixture
def siglip():
    try:
        Scorer(PredictorConfig().word_teacher).fetch()
    except edgeunidg.UserError:
        pytest.skip("the hub's SigLIP cannot be fetched")


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return make_scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture(scope="session")
def exported(scene, tmp_path_factory):
    """The scene's model, as `export` writes it."""
    edgeunidg.export(scene.model, folder := tmp_path_factory.mktemp("exported"))
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    """A tiny one with random weights, for classes without a model."""
    torch.manual_seed(0)
    timm_folder(folder := tmp_path_factory.mktemp("backbone"))
    return str(folder)


@pytest.fixture(scope="session")
def hub(private_cache):
    try:
        GeneralEncoder(None)
    except edgeunidg.UserError as error:
        if not str(error).startswith("Cannot fetch"):
            raise
        pytest.skip("the hub's MobileNetV3 cannot be fetched")


@pytest.fixture
def page():
    """A page in headless Chromium. A script error or a dialog fails the test."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright  # `make gpu-check` needs no browser

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        page, trouble = browser.new_page(), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("dialog", lambda dialog: trouble.append(dialog) or dialog.dismiss())
        yield page
        browser.close()
    assert not trouble


@pytest.fixture
def camera(scene, tmp_path):
    """The scene's video over RTSP. It is not started."""
    with closing(rig.RtspCamera(scene.video, tmp_path / "camera")) as camera:
        yield camera


@pytest.fixture
def mjpeg(scene):
    """The same as HTTP MJPEG, at 100 frames a second."""
    with closing(rig.MjpegCamera(read_video(scene.video)[::5])) as camera:
        yield camera


@pytest.fixture
def mjpeg_meter(scene):
    """A meter that stands at 172, with the site file's regions for its wheels."""
    picture = np.hstack([Image.open(min((scene.data / digit).iterdir())) for digit in "172"])
    rng = np.random.default_rng(0)
    noisy = [(picture + rng.normal(0, 3, picture.shape)).clip(0, 255).astype(np.uint8) for _ in range(37)]
    with closing(rig.MjpegCamera(noisy)) as camera:
        camera.regions = "".join(f"[cameras.cellar.regions.d{n}]\ncrop = '{96 * n},0,96,96'\n" for n in range(3))
        yield camera


@pytest.fixture
def one_look(monkeypatch):
    """The second look is with the model as a batch leaves it, so the batch's size can move a confidence."""
    monkeypatch.setattr(
        "edgeunidg.sensing.confidence.Calibration.after_second_look", lambda _, chances, *other: chances
    )


@pytest.fixture
def uncalibrated(monkeypatch, one_look):
    """Confidences are the smoothed probabilities, which show more of what the model has done."""
    monkeypatch.setattr(
        "edgeunidg.sensing.confidence.Calibration.__call__", lambda _, own, smoothed, cautions: smoothed
    )


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the real entry point in this process, and checks its exit status."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["edgeunidg", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        output = capsys.readouterr()
        assert exit.value.code == status, output.err
        return output

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
    logging.getLogger("edgeunidg").handlers.clear()
