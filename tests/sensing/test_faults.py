"""A picture that is not the scene is never `ok`, and is not learnt from."""

import json
from contextlib import closing

import av
import cv2
import numpy as np
import pytest
import rig
from meters import CROPS, REGIONS, card, covered, knocked, meter, noisy, played, texture, with_clock, written
from playwright.sync_api import expect

import edgeunidg
from edgeunidg.sensing.faults import Faults
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.types import Frame

WALL = texture(1)
FAULTS = ("blank", "stuck", "view-lost")


def faults(predictions):
    return [p.status if p.status in FAULTS else None for p in predictions]


def judged(pictures, *crops):
    """Without a model, a second apart."""
    judge, boxes = Faults(), [tuple(map(int, crop.split(","))) for crop in crops] or [None]
    return [judge.of(Frame(x, n, n, ""), [Crop(box).outline(x) for box in boxes]) for n, x in enumerate(pictures)]


def encoded(path, pictures, codec, **options):
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 2, {key: str(value) for key, value in options.items()})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        for picture in [*(av.VideoFrame.from_ndarray(x) for x in pictures), None]:
            file.mux(stream.encode(picture))
    return path


@pytest.mark.parametrize("fault", [covered, card, lambda: card((0, 0, 0))], ids=["covered", "card", "black card"])
def test_a_covered_lens_and_a_card_are_blank_under_a_clock_also_from_the_first_frame(fault):
    pictures = with_clock([fault(), fault(), noisy(WALL), noisy(WALL), fault(), fault(), noisy(WALL)])
    for crops in ([], ["60,100,200,40"], CROPS):
        assert judged(pictures, *crops) == ["blank", "blank", None, None, "blank", "blank", None]


def test_a_stream_and_a_predictor_agree_on_what_is_blank(exported):
    patched = WALL.copy()
    patched[:40, :40] = 90
    pictures = [card(), covered(), patched[:40, :40], patched]
    with edgeunidg.Predictor(exported) as predictor:
        assert (
            faults(map(predictor.predict, pictures)) == faults(played(pictures, exported)[0]) == ["blank"] * 3 + [None]
        )
        assert faults(predictor.predict_batch(pictures[2:])) == ["blank", None]
    assert faults(played([patched], exported, crop="0,0,40,40")[0]) == ["blank"]


def test_a_card_whose_text_wanders_over_the_regions():
    pictures = [card(colour, left) for colour in ((0, 0, 160), (0, 0, 0)) for left in range(20, 120, 25)]
    assert set(judged(with_clock(pictures), *CROPS)) == {"blank"}


def test_snow_bars_and_a_gradient_with_an_icon_are_no_scene_but_gravel_is():
    height, width, _ = WALL.shape
    snow = list(np.random.default_rng(0).integers(0, 256, (2, height, width, 3), np.uint8))
    bars = cv2.resize(snow[0][:1, :7], (width, height), interpolation=cv2.INTER_NEAREST)
    gradient = np.linspace((0, 0, 40), (60, 90, 200), height, dtype=np.uint8)[:, None].repeat(width, 1)
    icon = cv2.circle(gradient, (width // 2, height // 2), 30, (255, 255, 255), 6)
    for fault in (snow, [bars] * 2, [icon] * 2):
        assert judged(with_clock([noisy(WALL), noisy(WALL), *fault, noisy(WALL)])) == [
            None,
            None,
            "blank",
            "blank",
            None,
        ]
    assert judged([noisy(snow[0]) for _ in range(3)])[1:] == [None, None]


def test_displays_and_lamps_in_the_dark_are_no_card():
    dark = np.zeros_like(WALL)
    legend, figures, segments = written(dark, "MAINS SUPPLY", (60, 160), 16), dark, dark.copy()
    for place, figure in enumerate("2053786"):
        figures = written(figures, figure, (30 + 40 * place, 100), 32)
        for left, top, width, height in ((4, 0, 16, 4), (0, 5, 4, 16), (4, 22, 16, 4), (20, 27, 4, 16)):
            segments[100 + top :, 30 + 40 * place + left :][:height, :width] = 255, 40, 40
    assert not any(judged([noisy(segments), noisy(segments), segments]))  # a codec has smoothed the noise away
    lamp = cv2.circle(legend.copy(), (100, 120), 9, (50, 50, 50), -1)
    assert judged([legend]) == judged([figures]) == ["blank"] and judged([figures], *CROPS) == [None]
    assert [judged([x]) for x in (segments, segments + legend, lamp, written(legend, "7", (90, 70), 60))] == [
        [None]
    ] * 4


def test_drawings_and_a_small_lamp_in_the_dark_are_not_blank():
    sketch = cv2.polylines(np.full_like(WALL, 255), np.random.default_rng(0).integers(60, 180, (8, 3, 2)), False, 0)
    assert not any(judged([sketch, texture(2), 255 - card((0, 0, 0))]))
    for top, crops in ((120, []), (10, ["150,0,24,24"])):
        lamp = covered()
        lamp[top : top + 5, 160:165] = 0, 200, 0
        assert judged([covered(), lamp], *crops) == ["blank", None]


def test_a_frozen_picture_is_stuck_under_a_clock_and_a_still_scene_is_not():
    found = judged(with_clock([noisy(WALL)] * 13 + [noisy(WALL, 1) for _ in range(12)]), *CROPS)
    assert found == [None] * 10 + ["stuck"] * 3 + [None] * 12


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"crf": 23, "preset": "veryfast"}),
        ("libx265", {"crf": 23, "preset": "ultrafast", "x265-params": "log-level=none"}),
        ("mpeg4", {"qmin": 12, "qmax": 12}),
    ],
)
def test_keyframes_do_not_hide_a_frozen_picture(exported, tmp_path, codec, options):
    scene = noisy(meter([WALL[:40, :200]], WALL // 8 + 100) if codec != "mpeg4" else WALL)
    video = encoded(
        tmp_path / "frozen.mp4", with_clock([scene] * 28 + [noisy(scene) for _ in range(18)]), codec, g=2, **options
    )
    found = faults(played(video, exported, method="none")[0])
    assert found[22:28] == ["stuck"] * 6 and found[-1] is None


@pytest.mark.parametrize(("quantiser", "interval"), [(23, 2), (51, 2), (40, 100)])
def test_a_still_scene_is_not_stuck_though_an_encoder_repeats_it(exported, tmp_path, quantiser, interval):
    pictures = [noisy(meter([WALL[:40, :200]], WALL // 8 + 100), 0.7) for _ in range(30)]
    video = encoded(tmp_path / "live.mp4", pictures, "libx264", qp=quantiser, g=interval, preset="ultrafast")
    assert not any(faults(played(video, exported, method="none")[0]))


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
