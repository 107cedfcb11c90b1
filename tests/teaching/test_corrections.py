"""Labels for a camera's present picture, as MQTT and Home Assistant give them, one soon after another."""

import io
import time
from types import SimpleNamespace

import av
import numpy as np
import pytest

import edgeunidg
from edgeunidg.runtime.remote import SiteRemote
from edgeunidg.teaching.pictures import Picture

SCENE = np.kron(np.random.default_rng(0).integers(40, 200, (12, 12, 3)), np.ones((4, 4, 1)))


def filmed(pictures, noise, quality):
    """With a sensor's noise, through H.264."""
    rng, file = np.random.default_rng(0), io.BytesIO()
    with av.open(file, "w", format="h264") as container:
        stream = container.add_stream("libx264", 10, {"crf": str(quality), "g": "10"}, width=48, height=48)
        for picture in pictures:
            noisy = (picture + rng.normal(0, noise, picture.shape)).clip(0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, format="rgb24")))
        container.mux(stream.encode())
    with av.open(io.BytesIO(file.getvalue())) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def lit(levels):
    picture = SCENE.copy()
    picture[20:28, 20:28] += levels
    return picture


@pytest.mark.parametrize(
    ("noise", "quality", "change", "minutes", "labels"),
    [
        (4, 23, 0, 0, ["shut", "shut", "shut"]),
        (4, 23, 50, 0, ["open", "open", "shut"]),
        (1, 12, 14, 0, ["open", "open", "shut"]),  # too faint for `same_scene`, but clear on this camera
        (4, 23, 0, 11, ["open", "open", "shut"]),
    ],
)
def test_a_second_label_replaces_the_first_unless_the_picture_has_changed(
    noise, quality, change, minutes, labels, backbone, tmp_path, monkeypatch
):
    frames = filmed([SCENE] * 70 + [lit(change)] * 30, noise, quality)
    options = {"classes": ["open", "shut"], "backbone": backbone, "state": tmp_path, "remote_teaching": True}
    with edgeunidg.Predictor(**options) as predictor:
        runner = predictor._runner
        remote = SiteRemote([SimpleNamespace(name=None, regions=[SimpleNamespace(name=None, runner=runner)])], {})
        for number, frame in enumerate(frames):
            runner.learner.pool.remember(Picture(frame, edgeunidg.Origin(time.time(), frame=number)))
            if number in (35, 55):
                remote("teach", {"label": "open"})
        monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60 * minutes)
        answer = remote("teach", {"label": "shut"})
        assert sorted(example.label for example in predictor.examples()) == labels
        assert len(answer["corrected"]) == labels.count("shut") - 1
