"""The held state: a moment of doubt does not flap it, and lasting doubt or a lost camera ends it."""

import csv
import json

import numpy as np
import rig
from helpers import read_video
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from edgeunidg.sensing.hold import LabelHold
from edgeunidg.types import NO_PICTURE, STATUSES, Frame, Prediction


def held(*seen, seconds=10):
    hold = LabelHold(seconds)
    given = (Prediction(Frame(NO_PICTURE, 0, t, ""), label, 1, (), 0, status=status) for t, label, status in seen)
    return [(p.state, p.since) for p in map(hold, given)]


def test_doubt_ends_a_state_only_if_it_lasts():
    seen = [(0, "a", "unsure"), (1, "a", "ok"), (2, "b", "unsure"), (11, "b", "unfamiliar"), (12, "a", "ok")]
    seen += [(13, "a", "unsure"), (23, "a", "unsure"), (24, "b", "ok"), (25, "a", "blank"), (27, "a", "blank")]
    assert held(*seen) == [(None, 0), *[("a", 1)] * 5, (None, 23), ("b", 24), ("b", 24), (None, 27)]


def test_one_doubtful_frame_of_a_slow_camera_keeps_the_state_unless_nothing_is_held():
    seen = (0, "a", "ok"), (300, "b", "unsure"), (600, "a", "ok")
    assert held(*seen) == [("a", 0)] * 3
    assert held(*seen, seconds=0) == [("a", 0), (None, 300), ("a", 600)]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(("ok",) * 3 + STATUSES)), min_size=1))
def test_a_state_is_the_last_ok_label_and_is_never_stale(frames):
    states = held(*((time, *frame) for time, frame in enumerate(frames)), seconds=3)
    for time, (state, since) in enumerate(states):
        trusted = [label for label, status in frames[max(0, time - 3) : time + 1] if status == "ok"]
        assert state is None or state == trusted[-1]
        assert state or frames[time][1] != "ok"
        assert {x for x, _ in states[since : time + 1]} == {state} and (not since or states[since - 1][0] != state)


def test_a_filter_never_hides_a_change_of_state(cli, scene, tmp_path):
    frames = read_video(scene.video)
    for number, frame in enumerate([*frames[:4], *[np.zeros_like(frames[0])] * 5, *frames[4:8]]):
        Image.fromarray(frame).save(tmp_path / f"{number:02d}.png")

    def changes(*filters):
        cli("stream", "--source", tmp_path, "--model", scene.model_file, "--out", tmp_path / "out.csv", *filters)
        with (tmp_path / "out.csv").open() as file:
            return list(dict.fromkeys((x["state"], x["since"]) for x in csv.DictReader(file) if x["since"]))

    every = changes()
    assert ("", "6.0") in every and every[-1][0]
    assert changes("--changes-only") == changes("--min-confidence", 0.3, "--changes-only") == every


def test_the_broker_the_page_and_the_records_agree_through_a_covered_lens_and_an_outage(scene, tmp_path):
    frames, rng = read_video(scene.video)[:4], np.random.default_rng(0)
    camera, broker = rig.MjpegCamera(frames, 0.1), rig.Broker(tmp_path)
    covered = rig.MjpegCamera(rng.normal(12, 3, (8, *frames[0].shape)).clip(0).astype(np.uint8))
    broker.start()
    listener, clear = rig.Listener(broker), camera.pictures
    outputs = "--out", "-", "--changes-only", "--serve", 0, "--mqtt", broker.url, "--mqtt-topic", "gate"

    def told():
        records = [(x["state"], x["since"]) for x in run.records if "since" in x][-1:]
        page = json.loads(run.get("/status")[1])["prediction"]
        if not (records and page and (page["state"], page["since"]) == records[0]):
            return None
        mqtt = listener.heard("gate/state")[-1:] + listener.heard("gate/since")[-1:]
        return mqtt == [page["state"] or "unknown", str(page["since"])] and mqtt[0]

    try:
        with rig.Running("--source", camera.url, "--model", scene.model_file, "--method", "none", *outputs) as run:
            for camera.pictures, camera.on, state in [
                (clear, True, scene.truth[0]),
                (covered.pictures, True, "unknown"),
                (clear, True, scene.truth[0]),
                (clear, False, "unknown"),
                (clear, True, scene.truth[0]),
            ]:
                run.until(lambda state=state: told() == state)
            assert run.end() == 0
        rig.wait_for(lambda: listener.heard("gate/state")[-1] == "unknown")
    finally:
        for part in (camera, covered, broker, listener):
            part.close()
