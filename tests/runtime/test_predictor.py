import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import read_video
from PIL import Image

import edgeunidg
from edgeunidg.state.folder import StateFolder

IMAGE = np.zeros((20, 30, 3), np.uint8)


@pytest.fixture(scope="module")
def frames(scene):
    """From the foggy end, where adaptation changes labels."""
    return read_video(scene.video)[700:]


@pytest.fixture(scope="module")
def frozen(scene):
    with edgeunidg.Predictor(scene.model, method="none", smooth=False) as predictor:
        yield predictor


def assert_same(ours, theirs):
    assert [p.label for p in ours] == [p.label for p in theirs]
    assert [p.confidence for p in ours] == pytest.approx([p.confidence for p in theirs], abs=5e-3)
    assert [p.shift for p in ours] == pytest.approx([p.shift for p in theirs], abs=1e-3)


def test_it_gives_the_labels_and_the_state_of_stream(scene, frames, tmp_path):
    for part in (frames[:250], frames[250:]):
        with edgeunidg.Predictor(scene.model_file, state=tmp_path / "ours", compare=True, device="cpu") as predictor:
            ours = list(map(predictor.predict, part))
        assert_same(ours, list(edgeunidg.stream(part, scene.model_file, state=tmp_path / "theirs", device="cpu")))
    assert [p.label for p in ours] != [p.frozen_label for p in ours]
    ours, theirs = (StateFolder(tmp_path / name).newest().tensors for name in ("ours", "theirs"))
    assert ours["adapter.steps"] == theirs["adapter.steps"] > 2
    for name, value in theirs.items():
        np.testing.assert_allclose(ours[name], value, atol=0.01, rtol=0.01, err_msg=name)


def test_a_batch_method_gives_the_labels_of_stream_in_the_same_batches(scene, frames):
    options = {"method": "tent", "smooth": False, "device": "cpu"}
    with edgeunidg.Predictor(scene.model, **options) as predictor:
        ours = [p for start in (0, 32, 64) for p in predictor.predict_batch(frames[start : start + 32])]
    assert_same(ours, list(edgeunidg.stream(frames[:96], scene.model, **options)))


def test_each_place_in_a_batch_is_smoothed_on_its_own(scene, frames):
    places = [frames[:80], frames[200:280]]
    with edgeunidg.Predictor(scene.model, method="none") as predictor:
        together = list(map(predictor.predict_batch, zip(*places, strict=True)))
    for ours, own in zip(zip(*together, strict=True), places, strict=True):
        alone = edgeunidg.stream(own, scene.model, method="none")
        assert [p.confidence for p in ours] == pytest.approx([p.confidence for p in alone], abs=1e-3)
        assert [p.frame.index for p in ours] == list(range(80))


def test_a_batch_may_have_any_length_and_any_sizes(scene, frames, frozen):
    crops = [frame[: 20 + i % 9, i % 5 :] for i, frame in enumerate(frames[:300])]
    assert [p.label for p in frozen.predict_batch(crops)] == [frozen.predict(crop).label for crop in crops]
    with edgeunidg.Predictor(scene.model) as predictor:
        for batch in ([], crops, np.stack(frames[:3]), crops[:1]):
            assert [p.frame.image.shape for p in predictor.predict_batch(batch)] == [x.shape for x in batch]


def test_a_pil_image_is_read_as_its_file_is(scene, frames, frozen, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frames[0])).convert("L").save(tmp_path / "a.png", exif=exif)
    (expected,) = edgeunidg.stream(tmp_path / "a.png", scene.model, method="none", smooth=False)
    with Image.open(tmp_path / "a.png") as image:
        assert frozen.predict(image).confidence == pytest.approx(expected.confidence, abs=1e-4)


@pytest.mark.parametrize(
    ("image", "cure"),
    [
        (IMAGE / 255, "astype"),
        (IMAGE[..., 0], "dstack"),
        (IMAGE.transpose(2, 0, 1), "transpose"),
        (np.zeros((20, 30, 4), np.uint8), "RGBA"),
        (IMAGE[None], "predict_batch"),
        (IMAGE[25:], "empty"),
        (torch.from_numpy(IMAGE), "type Tensor"),
        ("a.jpg", "type str"),
        (None, "type NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_image_is_told_what_to_pass(frozen, image, cure):
    with pytest.raises(edgeunidg.UserError, match=cure) as error:
        frozen.predict(image)
    assert "Pass a uint8 RGB array" in str(error.value)


def test_other_mistakes_are_named(scene, frozen):
    for call, message in [
        (lambda: edgeunidg.Predictor(torch.nn.Linear(2, 2)), "bare nn.Module.*Pass a model's path"),
        (lambda: edgeunidg.Predictor(scene.model, metod="tent"), "Did you mean 'method'"),
        (lambda: edgeunidg.Predictor(scene.model, crop="0,0,1,1"), "'crop' is no option"),
        (lambda: frozen.predict_batch(IMAGE), "call predict"),
    ]:
        with pytest.raises(edgeunidg.UserError, match=message):
            call()
    (closed := edgeunidg.Predictor(scene.model, method="none")).close()
    with pytest.raises(edgeunidg.UserError, match="closed"):
        closed.predict(IMAGE)


def test_threads_take_turns_and_events_arrive(scene, frames):
    events = []
    options = {"lr": 1e30, "learn_batch": 8, "on_event": events.append}
    with edgeunidg.Predictor(scene.model, **options) as predictor, ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(predictor.predict, frames[:120]))
    assert sorted(p.frame.index for p in predictions) == list(range(120))
    assert "not-finite" not in {p.status for p in predictions}
    assert {event.kind for event in events} - {"status"} == {"rollback"}


def test_a_label_from_values_that_are_not_finite_says_so(scene, frames):
    with edgeunidg.Predictor(scene.model, method="tent-clf", lr=1e38) as predictor:
        statuses = [predictor.predict_batch(frames[:8])[0].status for _ in range(3)]
    assert statuses[0] in ("ok", "unsure") and statuses[-1] == "not-finite"


def test_the_runtime_imports_no_torch():
    script = "import sys, edgeunidg.runtime.pipeline; from edgeunidg import Predictor; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
