"""The regions follow a camera that has moved, and nothing else."""

import shutil

import cv2
import numpy as np
import pytest
from helpers import FIXTURES
from meters import CROPS, LEFT, SIDE, TOP, knocked, meter, noisy, played, texture, with_clock, written

from edgeunidg import UserError
from edgeunidg.sensing.view import View
from edgeunidg.state.view import ViewFile
from edgeunidg.streams.sources.crop import Crop
from edgeunidg.types import Frame

WALL, OTHER = texture(1), texture(2)


def labels(frame):
    return [record["label"] for record in frame]


def statuses(frame):
    return {record["status"] for record in frame}


def kinds(events):
    return [(event["frame"], event["event"]) for event in events]


def followed(pictures, file=None, crops=CROPS, fps=1):
    """How far the first region ends up from where it was drawn, in pixels, and the kinds of event."""
    view = View([Crop(tuple(map(int, x.split(",")))) for x in crops], file, align=True, frozen=False)
    for number, picture in enumerate(pictures):
        view.follow(Frame(picture, number, number / fps, ""))
    view.close()
    centre = np.multiply(view.outlines(picture)[0].centre, picture.shape[1::-1])
    return tuple((centre - (LEFT + SIDE / 2, TOP + SIDE / 2)).round(3)), [kind for kind, _ in view.take_events()]


def test_a_meter_knocked_by_a_wheel_keeps_its_reading_also_after_a_restart(site, wheels, tmp_path):
    still, state = meter(wheels[:5]), ["--state", tmp_path / "state", "--method", "none"]
    pictures = [noisy(knocked(still, -38 * (n >= 10))) for n in range(13)]
    frames, events = site(pictures, *state)
    reading = labels(frames[9])
    assert len(set(reading)) > 3 and [labels(frame) for frame in frames[11:]] == [reading] * 2
    assert statuses(frames[10]) == {"view-lost"} and "view-lost" not in statuses(frames[11])
    assert kinds(events) == [(11, "view-moved")] and "38 px left" in events[0]["detail"]
    frames, events = site(pictures[10:], *state)
    assert labels(frames[0]) == reading and not events
    frames, events = site(pictures[:1], *state)
    assert labels(frames[0]) == reading and "back where it was" in events[0]["detail"]
    frames, events = site(pictures[-1:], *state, "--no-align")
    assert labels(frames[-1]) != reading and not events


def test_a_crop_is_cut_upright_from_a_turned_camera_at_night_under_a_clock(exported):
    night = [noisy(knocked(WALL, 20, -12, 3) / 5, 3)] * 2
    predictions, events = played(with_clock([*map(noisy, [WALL] * 9), *night]), exported, crop="100,60,120,120")
    assert events == [(10, "view-moved")]
    assert np.corrcoef(predictions[0].frame.image.ravel(), predictions[-1].frame.image.ravel())[0, 1] > 0.9


def test_a_slow_creep_adds_up_while_the_scene_changes():
    def wall(number):
        return cv2.addWeighted(WALL, 0.65, texture(10 + max(1, number // 5)), 0.35, 0)

    pictures = [noisy(knocked(wall(n), 0.25 * max(0, n - 9))) for n in range(42)]
    assert followed(pictures)[0] == pytest.approx((8, 0), abs=2.5)


def test_a_creep_of_a_tenth_of_a_pixel_between_keyframes_is_not_lost_in_them():
    def wall(number):
        return cv2.addWeighted(WALL, 0.55, texture(10 + max(4, number // 2)), 0.45, 0)

    pictures = (knocked(wall(n), 0.07 * max(0, n - 9)) for n in range(120))
    assert followed(pictures)[0] == pytest.approx((7.7, 0), abs=2)  # a camera may sway by 1.7 of these pixels


@pytest.mark.parametrize("knock", [0, 30])
def test_a_camera_that_sways_as_the_scene_changes_moves_no_region_even_after_a_knock(knock):
    def wall(number):
        return cv2.addWeighted(WALL, 0.55, texture(10 + max(6, number // 2)), 0.45, 0)

    pictures = [knocked(wall(n), knock * (n >= 10) + 1.4 * (n >= 14)) for n in range(30)]
    shift, events = followed(pictures)
    assert shift == pytest.approx((knock, 0), abs=0.3) and events == ["view-moved"] * bool(knock)


@pytest.mark.parametrize("at", [1, 4])
def test_a_knock_is_followed_while_the_view_is_still_being_set_up(at):
    pictures = [noisy(knocked(WALL, 30 * (n >= at))) for n in range(13)]
    assert followed(pictures[: at + 2], fps=5)[0] == pytest.approx((30, 0), abs=0.5)
    assert followed(pictures, fps=5) == (pytest.approx((30, 0), abs=0.5), ["view-moved"])


@pytest.mark.parametrize("noise", [0, 2])
def test_a_display_in_the_dark_is_followed_by_its_figures_but_not_by_one_of_them(noise):
    def display(number, first=0):
        picture = np.zeros_like(WALL)
        for place, figure in enumerate(str(20537 + number)):
            picture = written(picture, figure, (LEFT + 10 + SIDE * place, TOP + first * (place == 0)), 34)
        return picture

    before = [noisy(display(n), noise) for n in range(9)]
    after = [noisy(knocked(display(n), -SIDE), noise) for n in (9, 10)]
    assert followed(before + after) == (pytest.approx((-SIDE, 0), abs=0.5), ["view-moved"])
    assert followed(before + [noisy(display(n, 30), noise) for n in (9, 10, 11)]) == ((0, 0), [])


def test_a_knock_is_followed_once_the_camera_has_stopped_shaking():
    pictures = [knocked(WALL, right) for right in [0] * 11 + [12, 44, 37] + [40] * 4]
    assert followed(pictures, fps=5) == (pytest.approx((40, 0), abs=0.5), ["view-moved"])


@pytest.mark.parametrize("wall", [None, WALL], ids=["plain", "textured"])
@pytest.mark.parametrize("crops", [CROPS, CROPS[:1]], ids=["all marked", "one marked"])
def test_wheels_that_turn_move_no_region(wall, crops):
    def drum(down, right):
        return noisy(meter([OTHER[down : down + SIDE, right : right + 5 * SIDE]], wall))

    pictures = [drum(0, 0)] * 9 + [drum(6, 0)] * 2 + [drum(0, 0)] + [drum(0, SIDE)] * 2
    assert followed(pictures, crops=crops) == ((0, 0), [])


def test_figures_that_roll_on_a_plain_wall_move_no_region():
    plain = np.full_like(WALL, 90)
    pictures = [written(plain, "2 0 5 3", (LEFT + SIDE + 8, TOP - up), 48) for up in [0] * 9 + [8] * 2]
    assert followed(map(noisy, pictures), crops=CROPS[:1]) == ((0, 0), [])


@pytest.mark.parametrize(
    ("rows", "lefts", "events"),
    [
        (slice(30, 190), [320] * 9 + [200, 80, 0, 0, -80, -80], []),
        (slice(30, 190), [-80] * 9 + [-120, -120], []),
        (slice(None), [-80] * 9 + [-90, -100, -110] + [-120] * 4, ["view-lost"]),
        (slice(None), [320] * 9 + [90] * 6 + [0, 0, 320], ["view-lost", "view-found"]),
    ],
    ids=["passes", "was parked", "filled the view that was set up", "parks and then fills the view"],
)
def test_a_lorry_moves_no_region(rows, lefts, events):
    lorry = texture(3, (480, 240))

    def passing(left):
        picture = WALL.copy()
        picture[rows, max(0, left) :] = lorry[rows, max(0, -left) : 320 - left]
        return picture

    assert followed(map(passing, lefts)) == ((0, 0), events)


def test_unrelated_pictures_and_a_moving_camera_have_no_view(tmp_path):
    road = texture(3, (420, 240))
    for pictures in ([texture(n) for n in range(12)], [road[:, left : left + 320] for left in range(0, 96, 8)]):
        assert followed(pictures, ViewFile(tmp_path)) == ((0, 0), []) and not list(tmp_path.iterdir())


def test_a_lost_view_lasts_until_it_is_back_or_accepted(site, cli, wheels, tmp_path):
    ours, other, state = meter(wheels[:5], WALL), OTHER, tmp_path / "state"
    frames, events = site([*map(noisy, [ours] * 9 + [other] * 2 + [ours, other])], "--state", state)
    assert kinds(events) == [(9, "view-lost"), (11, "view-found"), (12, "view-lost")]
    assert ["view-lost" in statuses(x) for x in frames[8:]] == [False, True, True, False, True]
    assert statuses(site([other], "--state", state)[0][0]) == {"view-lost"}
    assert "--camera" in cli("state", "accept-view", state, "--camera", "absent", status=2).err
    cli("state", "accept-view", state)
    frames, events = site([other], "--state", state)
    assert kinds(events) == [(0, "view-accepted")] and "view-lost" not in statuses(frames[0])
    assert not site([other, ours], "--state", state)[1]


def test_a_region_that_has_left_the_frame_is_lost_alone(site, wheels):
    frames, events = site([noisy(knocked(meter(wheels[:5], WALL), -85 * (n >= 9))) for n in range(11)])
    assert [x["status"] == "view-lost" for x in frames[-1]] == [True, False, False, False, False]
    assert "1 region(s) have left" in events[0]["detail"]


def test_a_new_region_is_where_it_was_drawn_and_does_not_find_a_lost_view(tmp_path):
    file, new, turned = ViewFile(tmp_path), f"{LEFT},{TOP - SIDE},{SIDE},{SIDE}", knocked(WALL, 30, 0, 3)
    followed([WALL] * 8, file)
    assert followed([OTHER], file, [*CROPS, new]) == ((0, 0), ["view-lost"])
    assert followed([turned], file, [new, *CROPS]) == ((0, -SIDE), ["view-moved"])
    assert followed([turned], file, [new, *CROPS]) == ((0, -SIDE), [])
    assert followed([WALL], file, [new, *CROPS])[0] == pytest.approx((-32, -34.2), abs=0.5)
    assert followed([OTHER], file, ["0,0,9,9"])[1] == []


def test_a_change_of_resolution_is_named(site, wheels, tmp_path):
    still, options = meter(wheels[:5], WALL), ["--state", tmp_path / "state", "--method", "none"]
    reading = labels(site([noisy(still) for _ in range(9)], *options)[0][0])
    frames, events = site([cv2.resize(still, (640, 480)), still[:, 70:-70]], *options)
    assert labels(frames[0]) == reading and statuses(frames[1]) == {"view-lost"}
    assert kinds(events) == [(0, "resolution"), (1, "resolution"), (1, "view-lost")]
    assert "from 320 x 240 to 640 x 480" in events[0]["detail"] and "to 180 x 240" in events[2]["detail"]


def test_a_stored_view_opens_and_a_damaged_or_later_one_does_not(tmp_path, caplog):
    """The fixture is of WALL, with the camera 12 px off."""
    file = ViewFile(shutil.copytree(FIXTURES / "view-v1", tmp_path / "state"))
    content = file.path.read_bytes()
    shift, events = followed([knocked(WALL, 12)], file)
    assert shift == pytest.approx((12, 0), abs=0.5) and not events
    assert followed([OTHER], file)[1] == ["view-lost"]
    file.path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    assert followed([OTHER], file) == ((0, 0), []) and "is damaged" in caplog.text
    file.path.write_bytes(content.replace(rb"format_version\": 1", rb"format_version\": 2"))
    with pytest.raises(UserError, match="format"):
        file.read()
