"""A camera that hangs upside down or sideways. tests/studio/test_turning.py has the page."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import FIXTURES, labelled
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgeunidg
from edgeunidg.pictures.decoding import read_image
from edgeunidg.state import turn
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.streams.sources.source import Sample
from edgeunidg.streams.sources.turning import Turning, turned_box
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Frame, Origin

IMAGE = np.random.default_rng(0).integers(256, size=(20, 40, 3), dtype=np.uint8)


def clockwise(image, degrees):
    return np.asarray(Image.fromarray(image).rotate(-degrees, expand=True))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_the_picture_is_turned_before_it_is_cut(cli, scene, exported, tmp_path, degrees):
    upright = np.hstack([Image.open(min((scene.data / digit).iterdir())) for digit in "57"])
    Image.fromarray(clockwise(upright, -degrees)).save(file := tmp_path / "a.png")
    (site := tmp_path / "site.toml").write_text(f"source = '{file}'\nturn = {degrees}\ncrop = '0,0,96,96'\nout = '-'")
    (record,) = labelled(cli("stream", "--config", site, "--model", exported, "--method", "none").out)
    (whole,) = edgeunidg.stream(file, exported, method="none", turn=degrees)
    assert record["label"] == "5" and np.array_equal(whole.frame.image, upright)


@given(st.sampled_from([90, 180, 270]), st.integers(0, 4), st.integers(0, 4), st.integers(1, 6), st.integers(1, 6))
def test_a_turned_box_shows_the_same(degrees, x, y, width, height):
    box = x / 10, y / 10, width / 10, height / 10
    turned = Crop(tuple(np.round(turned_box(box, degrees), 6)))(clockwise(IMAGE, degrees))
    assert np.array_equal(turned, clockwise(Crop(box)(IMAGE), degrees))


def test_a_still_camera_s_picture_stays_the_same_array():
    turning, sample = Turning(90, np.asarray), Sample(Frame(IMAGE, 0, 0, "a"), IMAGE, keyframe=object())
    assert turning(sample).frame.image is turning(replace(sample, repeated=True)).frame.image


@pytest.fixture
def state(tmp_path):
    """It has two examples that were cut from frames, and an upload."""
    examples = Examples(tmp_path)
    for label, frame in (("a", 0), ("b", 1), ("uploaded", None)):
        examples.add(Picture(IMAGE + (frame or 2 * (frame is None)), Origin(1, frame=frame)), label, "me")
    return tmp_path


def turns(state):
    """Of each example, in the order of their labels."""
    files = sorted(state.glob("examples/*/*.png"))
    return [
        next(x for x in (0, 90, 180, 270) if np.array_equal(read_image(file), clockwise(IMAGE + number, x)))
        for number, file in enumerate(files)
    ]


def test_examples_follow_the_turn_and_lose_nothing(cli, state, exported, caplog):
    before = Examples(state).by_id
    list(edgeunidg.stream([IMAGE], exported, state=state, turn=90))
    assert turns(state) == [90, 90, 0] and Examples(state).by_id == before and "state turn" in caplog.text
    turn.follow_turn(state, 90)
    assert turns(state) == [90, 90, 0]
    cli("state", "turn", state, 270)
    turn.follow_turn(state, 90)
    assert turns(state) == [0, 0, 0]


def test_a_stored_turn_is_read(state):
    shutil.copy(FIXTURES / "turn-v1/turn.json", state)
    turn.follow_turn(state, 270)
    assert turns(state) == [90, 90, 0]


@pytest.mark.parametrize(("step", "calls"), [("write_whole", 1), ("write_whole", 2), ("sync_folder", 0)])
@pytest.mark.parametrize("then", [0, 180])
def test_a_kill_never_leaves_some_examples_turned(state, monkeypatch, step, calls, then):
    real, left = getattr(turn, step), iter(range(calls))

    def dying(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(turn, step, dying)
        turn.follow_turn(state, 180)
    turn.follow_turn(state, then)
    assert turns(state) == [then, then, 0]
