"""A count and a meter's number, from the predictions of their regions."""

import json
import re
import shutil
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from helpers import read_video
from hypothesis import given, settings
from hypothesis import strategies as st
from meters import noisy, written
from PIL import Image
from yard import crop, yard

from edgeunidg import Count, Frame, Meter, Prediction, UserError
from edgeunidg.runtime.site_file import parse_site
from edgeunidg.state.appearance import appearance_file, read_appearance

PICTURES = np.random.default_rng(0).integers(0, 255, (12, 32, 32, 3), np.uint8)
SAVED = Path(__file__).parents[1] / "fixtures/meter-v1.safetensors"


def wheel(label, time=0, sure=0.999, rival="x", status="ok", picture=None):
    frame = Frame(PICTURES["0123456789-".find(label)] if picture is None else picture, int(time), time, "")
    top_k = (label, sure), (rival, 1 - sure)
    return Prediction(frame, label, sure, top_k, 0, status=status, state=label if status == "ok" else None)


def read(meter, shown, start=0, every=1):
    """The `ok` readings, with None for the others."""
    values = (meter([wheel(x, start + every * t) for x in text]) for t, text in enumerate(shown))
    return [value.value if value.status == "ok" else None for value in values]


def misread(meter, truth, mistakes, sure=0.999, start=0):
    """As `read`, from drawn wheels that roll a little, by a model that takes some digits for others."""
    rng, readings = np.random.default_rng(start), []
    for t, text in enumerate(truth, start):
        pictures = [written(np.full((48, 32, 3), 60, np.uint8), x, (5, rng.integers(-4, 5)), 38) for x in text]
        told = [(mistakes[x], t, sure, x) if x in mistakes else (x, t) for x in text]
        value = meter([wheel(*said, picture=noisy(x, 25)) for said, x in zip(told, pictures, strict=True)])
        readings.append(value.value if value.status == "ok" else None)
    return readings


def rising(first, count):
    return [f"{(first + t) % 100_000:05d}" for t in range(count)]


def test_a_count_says_how_many_are_unknown_and_is_not_ok_in_real_doubt():
    count, known = Count("Free"), [wheel("free")] * 10 + [wheel("taken")] * 28
    doubtful, covered = wheel("free", sure=0.7, status="unsure"), wheel("free", status="blank")
    told = [count(x) for x in (known + [doubtful] * 2, known + [covered] * 2, [known[0], doubtful], [covered])]
    assert [(x.value, x.status, x.unknown) for x in told] == [
        (12, "ok", 2),
        (10, "blank", 2),
        (2, "unsure", 1),
        (None, "blank", 1),
    ]
    assert "label" not in told[0].record()


@pytest.mark.parametrize(
    ("others", "status", "expected"),
    [(38, "unsure", (0, "ok", 0)), (2, "unsure", (0, "unsure", 2)), (38, "unfamiliar", (2, "unsure", 2))],
)
def test_a_count_follows_labels_that_contradict_their_states_and_holds_its_own_while_in_doubt(others, status, expected):
    count, known = Count("free"), [wheel("taken")] * others
    agreeing, changed = (replace(wheel(label, sure=0.7, status=status), state="free") for label in ("free", "taken"))
    before, after = count(known + [agreeing] * 2), count(known + [changed] * 2)
    assert (before.value, before.status) == (2, "ok") and (after.value, after.status, after.state) == expected


@settings(max_examples=8)
@given(st.integers(0, 90_000), st.integers(0, 1000))
def test_false_readings_of_a_high_wheel_are_outvoted(first, seed):
    rng, truth = np.random.default_rng(seed), [first + t // 2 for t in range(40)]
    shown = [list(f"{x:05d}") for x in truth]
    for frame in range(8, 40, 7):
        shown[frame][rng.integers(3)] = str(rng.integers(10))
    assert read(Meter(5), shown)[3:] == truth[3:]


@settings(max_examples=8)
@given(st.lists(st.integers(0, 999), min_size=1, max_size=12), st.integers(1, 12))
def test_an_ok_reading_never_falls_without_saying_why(numbers, repeats):
    meter = Meter(3)
    values = [meter([wheel(x, t) for x in f"{n:03d}"]) for t, n in enumerate(np.repeat(numbers, repeats))]
    ok = [x for x in values if x.status == "ok"]
    assert all(bool(after.detail) == (after.value < before.value) for before, after in pairwise(ok))


@pytest.mark.parametrize("wrong", ["80537", "10537", "00000"])
@pytest.mark.parametrize("frames", [2, 30])
def test_it_is_right_within_ten_frames_of_a_wrong_start_or_a_new_meter(wrong, frames):
    readings = read(Meter(5), [wrong] * frames + ["20537"] * 10)
    assert readings[-1] == 20537 and (frames > 3 or set(readings) == {None, 20537})


def test_a_new_meter_is_found_after_the_old_one_was_seen_to_carry():
    assert read(Meter(5), [*rising(19_990, 30), *["00001"] * 10])[-1] == 1


def test_a_last_wheel_that_was_read_too_high_does_not_bring_on_a_carry():
    readings = read(Meter(5), ["20531"] * 6 + ["20537"] * 6 + ["20531"] * 40)
    assert set(readings) == {None, 20531, 20537} and readings[-1] == 20531


def test_a_high_wheel_that_is_read_now_as_one_digit_and_now_as_another_gives_no_ok():
    assert set(read(Meter(5), [f"17{digit}20" for digit in "8989389089898"])) == {None}


def test_a_roll_over_and_decimals():
    assert read(Meter(5, decimals=1), rising(99_994, 9))[4:] == [9999.8, 9999.9, 0, 0.1, 0.2]


def test_a_wheel_that_turns_early_or_stands_between_two_digits():
    meter = Meter(5)
    assert read(meter, [*rising(20_594, 5), *["20699"] * 12, "20600"])[4:] == [20598, *[20599] * 12, 20600]
    between = [[*(wheel(x, t) for x in "2060"), wheel("1", t, 0.5, "2")] for t in range(18, 30)]
    assert {(x.value, x.status) for x in map(meter, between)} == {(20601, "ok")}


@pytest.mark.parametrize("standing", ["20530", "20539", "20599", "21000"])
def test_a_meter_that_stands_next_to_a_carry_is_read(standing):
    assert read(Meter(5), [standing] * 4)[-1] == int(standing)


def test_a_digit_that_the_model_always_misreads_is_learnt_from_the_last_wheels_and_kept_while_they_stand():
    meter, truth = Meter(5), [*rising(26_510, 40), *["26549"] * 130, *rising(26_550, 20)]
    readings = misread(meter, truth, {"6": "4", "1": "7"}, sure=0.8)
    assert all(x in (None, int(text)) for x, text in zip(readings, truth, strict=True))
    assert readings[30:] == list(map(int, truth[30:]))


@pytest.mark.parametrize(("sure", "shown"), [(0.89, "8"), (0.9999, "3")], ids=["in doubt", "contradicted"])
def test_the_one_picture_of_a_wheel_that_stands_must_be_borne_out(sure, shown):
    def told(digit, t, label=None, sure=0.9999):
        picture = written(np.full((48, 32, 3), 60, np.uint8), digit, (5, 0), 38)
        return wheel(label or digit, t, sure, "3", "ok" if sure > 0.9 else "unsure", picture)

    meter, numbers = Meter(3), [42, 43, 44] if shown == "3" else [44]
    for t, number in enumerate(numbers + [44] * 8):
        value = meter([told(shown, t, "8", sure), *(told(x, t) for x in str(number))])
        assert value.status == "unsure" or value.value == 300 + number


def test_a_standing_wheel_whose_label_is_unsure_gives_no_ok_until_the_reading_is_typed_or_resumed():
    def statuses(meter):
        return [meter([wheel("3", t, 0.89, status="unsure"), wheel("1", t)]).status for t in range(100, 112)]

    assert set(statuses(Meter(2))) == {"unsure"}
    for time in (None, 0):
        (meter := Meter(2)).set(31, time)
        assert statuses(meter)[-1] == "ok"


def test_a_standing_picture_that_was_ok_at_first_stops_counting_once_it_is_doubted():
    meter = Meter(2)
    told = [wheel("7", t) if t < 6 else wheel("7", t, 0.85, "1", "unsure") for t in range(12)]
    statuses = [meter([tens, wheel("4", t)]).status for t, tens in enumerate(told)]
    assert statuses[5:] == ["ok"] + ["unsure"] * 6


def test_a_wheel_that_is_misread_from_its_carry_on_follows_the_sequence():
    truth = [*rising(20_960, 40), *["21000"] * 20]
    assert misread(Meter(5), truth, {"1": "7"}, sure=0.95)[40:] == [21000] * 20


def test_a_wheel_that_was_seen_to_carry_keeps_its_digit():
    assert read(Meter(5), [*rising(20_995, 10), *["27004"] * 30])[10:] == [21004] * 30


def test_a_reading_that_is_typed_overrules_what_was_learnt():
    meter = Meter(5)
    misread(meter, rising(23_510, 20), {})
    meter.set(78_579)
    assert misread(meter, ["23529"] * 12, {"2": "7", "3": "8"}, start=20) == [78_579] * 12


def test_the_rate_s_limit_and_a_gap_of_days():
    meter = Meter(5, max_rate=10)
    assert read(meter, ["20537"] * 8 + ["20539"] + ["20537"] * 2, every=5)[3:] == [20537] * 8
    assert read(meter, ["20910"] * 4, start=3 * 86400, every=5)[-1] == 20910


def test_a_reading_that_is_set_holds_at_once_and_an_earlier_one_is_a_floor():
    meter = Meter(5)
    read(meter, ["80537"] * 6)
    meter.set(20537)
    assert read(meter, ["80537"] * 20, start=6) == [20537] * 20
    meter = Meter(5)
    meter.set(20537, time=0)
    assert read(meter, ["20531"] * 12, start=100)[-1] is None


def test_a_display_may_fall_and_have_a_sign():
    shown = [text for text in ("012", "004", "-03") for _ in range(6)]
    assert read(Meter(3, rising=False), shown)[5::6] == [12, 4, -3]


def test_wheels_that_can_hardly_be_read_or_are_covered_give_no_ok():
    meter = Meter(2)
    assert {meter([wheel(x, t, 0.4) for x in "25"]).status for t in range(30)} == {"unsure"}
    assert meter([wheel("1", 30), wheel("1", 30, status="blank")]).status == "blank"


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("", "either `count`"),
        ('count = "free"\ndigits = ["a"]', "either `count`"),
        ('digits = ["a", "bb"]', "values.v.digits': there is no region 'bb'"),
        ('digits = ["a", "a"]', "twice"),
        ('digits = "a"', "values.v.digits' takes a list"),
        ('digits = ["a"]\ndecimals = -1', "values.v.decimals"),
        ('digits = ["a"]\nmax-rate = 0', "values.v.max-rate"),
        ('count = "free"\ndecimals = 1', "'decimals' is not for a count"),
        ('cuont = "free"', "values.v.cuont' is no option"),
    ],
)
def test_a_wrong_table_is_refused_by_its_key(table, said, tmp_path):
    with pytest.raises(UserError, match=said):
        parse_site(f"[cameras.c.regions.a]\n[cameras.c.regions.b]\n[cameras.c.values.v]\n{table}", tmp_path)


def test_a_site_s_values_are_records(cli, scene, tmp_path):
    frames = read_video(scene.video)
    other = next(row for row, label in enumerate(scene.truth) if label != scene.truth[0])
    for number in range(6):
        Image.fromarray(np.hstack([frames[number], frames[other + number]])).save(tmp_path / f"{number}.png")
    site, high, low = tmp_path / "site.toml", scene.truth[0], scene.truth[other]
    text = f"""source = '{tmp_path}'\nmodel = '{scene.model_file}'\nmethod = 'none'
        regions.a.crop = '0,0,0.5,1'\nregions.b.crop = '0.5,0,0.5,1'
        values.gas = {{digits = ['a', 'b'], decimals = 1, unit = 'm³'}}\nvalues.some.count = """
    site.write_text(f"{text}'{high}'")
    *_, gas, some = map(json.loads, cli("stream", "--config", site, "--out", "-").out.splitlines())
    assert (gas["name"], gas["value"], gas["status"], gas["unit"]) == ("gas", float(f"{high}.{low}"), "ok", "m³")
    assert (some["value"], some["unknown"], some["frame"]) == (1, 0, 5)
    state = "--state", tmp_path / "state"
    cli("stream", "--config", site, *state)
    (folder,) = (x for x in (tmp_path / "state/cameras/camera").iterdir() if x.is_dir())
    saved = appearance_file(folder, "gas")
    assert read_appearance(saved)["digits"].argmax(1)[:2].tolist() == [int(high), int(low)]
    shutil.copy(SAVED, saved)
    cli("class", "rename", high, "renamed", "--state", folder)
    assert json.loads(cli("stream", "--config", site, *state, "--out", "-").out.splitlines()[-1])["value"] == 1
    resumed = read_appearance(saved)["templates"]
    assert len(resumed) > 2 and (resumed[:2] == read_appearance(SAVED)["templates"]).all()
    cli("state", "reset", tmp_path / "state")
    assert read_appearance(saved) is None
    site.write_text(f"{text}'free'")
    assert "'values.some.count': no region has the class 'free'" in cli("stream", "--config", site, status=2).err


def test_a_damaged_file_of_a_meter_s_digits_is_passed_over(tmp_path, caplog):
    (path := tmp_path / "meter.safetensors").write_bytes(SAVED.read_bytes()[:-4] + b"flip")
    assert read_appearance(path) is None and "checksum" in caplog.text


def test_the_benchmark_of_composed_meters(cli, scene, tmp_path):
    video = shutil.copy(scene.video, tmp_path / "digits.mp4")
    (tmp_path / "digits.csv").write_text("frame,label\n" + "".join(f"{i},{x}\n" for i, x in enumerate(scene.truth)))
    options = "--model", scene.model_file, "--frames", 12, "--draws", 1
    said = cli("bench", "meters", video, *options).err
    joined, exact, wrong, falls = map(float, said.split("\nMean")[1].split()[:4])
    assert "Falls" in said and max(joined, exact + wrong) <= 100 and exact > wrong and falls == 0


def test_the_benchmark_of_counts(cli, backbone, tmp_path):
    frames = [("open", "shut"), ("shut", "shut"), ("open", "open"), ("shut", "open")] * 3
    (folder := tmp_path / "yard").mkdir()
    for n, shades in enumerate(frames):
        Image.fromarray(noisy(yard(*shades).astype(np.uint8), 3)).save(folder / f"{n:02}.png")
    rows = (f"{n},bay-{bay},{shade}\n" for n, shades in enumerate(frames) for bay, shade in enumerate(shades))
    (tmp_path / "yard.csv").write_text("frame,region,label\n" + "".join(rows))
    bays = ("bay-{},{},{},{},{}\n".format(bay, *crop(bay)) for bay in range(2))
    (tmp_path / "bays.csv").write_text("region,x,y,width,height\n" + "".join(bays))
    options = "--regions", tmp_path / "bays.csv", "--backbone", backbone, "--taught", 4, "--draws", 1
    assert re.search(r"is off by +0\.00", cli("bench", "counts", folder, "--count", "open", *options).err)
