"""A picture that is not the scene is never `ok`, and is not learnt from."""

import json
from contextlib import closing

import cv2
import numpy as np
import pytest
import rig
from helpers import write_video
from meters import REGIONS, card, covered, knocked, meter, noisy, played, texture, with_clock, written
from playwright.sync_api import expect

import edgeunidg

WALL = texture(1)
FAULTS = ("blank", "stuck", "view-lost")


def faults(predictions):
    return [p.status if p.status in FAULTS else None for p in predictions]


@pytest.mark.parametrize("crop", [None, "60,100,200,40"])
@pytest.mark.parametrize("fault", [covered, card, lambda: card((0, 0, 0))], ids=["covered", "card", "black card"])
def test_a_covered_lens_and_a_card_are_blank_under_a_clock(exported, fault, crop):
    pictures = with_clock([noisy(WALL), noisy(WALL), fault(), fault(), fault(), noisy(WALL)])
    assert faults(played(pictures, exported, crop=crop)[0]) == [None, None, "blank", "blank", "blank", None]


def test_a_card_whose_text_wanders_over_the_regions(site, wheels):
    pictures = [noisy(meter(wheels[:5])) for _ in range(9)]
    pictures += [card(colour, left) for colour in ((0, 0, 160), (0, 0, 0)) for left in range(20, 120, 25)]
    assert {x["status"] for frame in site(with_clock(pictures))[0][9:] for x in frame} <= {"blank", "view-lost"}


def test_drawings_and_a_small_lamp_in_the_dark_are_not_blank(exported):
    paper = 255 - written(np.zeros_like(WALL), "a line", (100, 110), 20)
    assert not any(faults(played([WALL, texture(2), paper], exported)[0]))
    for top, crop in ((120, None), (10, "150,0,24,24")):
        lamp = covered()
        lamp[top : top + 5, 160:165] = 0, 200, 0
        assert faults(played([covered(), lamp], exported, crop=crop)[0]) == ["blank", None]


def test_a_frozen_picture_is_stuck_under_a_clock_and_a_still_scene_is_not(site, wheels):
    still = meter(wheels[:5])
    frames, _ = site(with_clock([noisy(still)] * 13 + [noisy(still, 1) for _ in range(12)]))
    assert [{x["status"] == "stuck" for x in frame} for frame in frames] == [{10 <= n < 13} for n in range(25)]


def test_keyframes_do_not_hide_a_frozen_picture(exported, tmp_path):
    video = write_video(tmp_path / "frozen.mp4", with_clock([WALL] * 60), fps=3)
    assert faults(played(video, exported)[0])[45:] == ["stuck"] * 15


def test_none_of_these_is_learnt_from_or_asked_about(exported, tmp_path):
    def kept(name, more):
        options = {"crop": "60,60,120,120", "state": tmp_path / name, "ask": True}
        stream = edgeunidg.stream(with_clock(scene + more), exported, **options)
        assert all(faults(list(stream))[len(scene) :])
        return stream.summary().learnt, stream.summary().questions

    scene = [noisy(WALL * light) for light in np.linspace(0.6, 1, 16)]
    bad = [card(), *(covered() for _ in range(10)), *(texture(seed) for seed in range(2, 18))]
    assert kept("with", bad) == kept("without", [])


@pytest.fixture
def live(wheels, exported, tmp_path):
    """A site on a camera that shows whatever it is given, with its page and a broker."""
    (tmp_path / "site.toml").write_text(REGIONS)
    still = meter(wheels[:5], WALL)
    with closing(rig.Broker(tmp_path)) as broker, closing(rig.MjpegCamera([], 0.05)) as camera:

        def show(make):
            pictures = with_clock([make() for _ in range(20)])
            camera.pictures = [cv2.imencode(".jpg", x[..., ::-1])[1].tobytes() for x in pictures]

        show(lambda: noisy(still))
        broker.start()
        options = ["--config", tmp_path / "site.toml", "--state", tmp_path / "state", "--remote-teaching"]
        outputs = ["--serve", 0, "--mqtt", broker.url, "--mqtt-topic", "a", "--max-fps", 10, "--out", "-"]
        with (
            closing(rig.Listener(broker)) as listener,
            rig.Running("--source", camera.url, "--model", exported, *options, *outputs) as run,
        ):
            run.until((tmp_path / "state/cameras/camera/view.safetensors").exists)
            yield run, listener, show, still


def test_a_live_camera_is_covered_knocked_and_turned_away(live, page):
    run, listener, show, still = live

    def region():
        return run.api("site")["cameras"][0]["regions"][0]

    def becomes(fault):
        def both():
            told = [*listener.heard("a/camera/d0/status")[-1:], region()["prediction"]["status"]]
            return [x if x in FAULTS else None for x in told] == [fault] * 2

        run.until(both)

    show(covered), becomes("blank")
    show(lambda: noisy(knocked(still, 32))), becomes(None)
    assert region()["box"][0] == pytest.approx((60 + 32) / 320, abs=0.005)

    show(lambda: noisy(texture(2))), becomes("view-lost")
    assert json.loads(run.post("/accept-view", {})[1]) == {"was_lost": True}
    becomes(None)
    show(lambda: noisy(texture(3))), becomes("view-lost")
    listener.publish("a/camera/accept-view", "")
    becomes(None)
    show(lambda: noisy(texture(4))), becomes("view-lost")
    page.goto(f"http://127.0.0.1:{run.port}/")
    page.get_by_role("button", name="Accept this view").click()
    becomes(None)
    expect(page.get_by_text("no longer shows the view that was set up. Turn")).to_have_count(0, timeout=60_000)


def test_a_dark_frame_that_has_been_taught_is_a_class(exported, tmp_path):
    with edgeunidg.Predictor(exported, state=tmp_path) as predictor:
        predictor.teach(dark := covered(), "night")
    (prediction,), _ = played([dark], exported, state=tmp_path)
    assert (prediction.label, prediction.status) == ("night", "ok")
