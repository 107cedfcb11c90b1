"""The history: what is kept, and what it answers."""

import csv
import json
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import pairwise

import av
import numpy as np
import pytest
from helpers import FIXTURES, command, labelled, read_video, records, wait_for
from PIL import Image

from edgeunidg.config import CameraConfig, RegionConfig, ValueConfig
from edgeunidg.history.format import FILE, Series, Span
from edgeunidg.history.queries import changes, read
from edgeunidg.history.recorder import Recorder
from edgeunidg.history.store import Store
from edgeunidg.streams.sinks.layout import Layout, Model
from edgeunidg.types import NO_PICTURE, Event, Frame, Prediction, Scene, Summary, Value

T = 1_748_728_800  # the midnight that begins 1 June 2025 in Berlin
HOUR, DAY = 3600, 86400
DOOR, WATER = Series("yard", "door"), Series("yard", "water", "meter", "m³", 5, 1)


@pytest.fixture(autouse=True)
def in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def ask(cli, tmp_path):
    def run(columns, *arguments, state=tmp_path):
        rows = json.loads(cli("history", state, *arguments, "--format", "json").out)
        return [tuple(row[column] for column in columns.split()) for row in rows]

    return run


def scene_at(second, state, water=None):
    frame = Frame(NO_PICTURE, 0, T + second, "camera")
    door = Prediction(frame, "", 1, (), 0, camera="yard", region="door", state=state)
    return Scene("yard", frame, (door,), values=(Value("water", water, "ok", frame, "yard", water),))


@contextmanager
def recording(state, renames=()):
    water = ValueConfig(digits=tuple("abcde"), decimals=1)
    with closing(Recorder(Store(state, 400))) as recorder:
        models = {"door": Model("doors", tuple, lambda: list(renames))}
        layout = Layout(CameraConfig(values={"water": water}), {"door": RegionConfig()}, state, "", models, Summary)
        recorder.arrange("yard", layout)
        recorder.open()
        yield recorder


def play(state, states, start=0):
    with recording(state) as recorder:
        for second, own in enumerate(states, start):
            recorder.write(scene_at(second, None if own == "?" else own))


def door(state, end=1000):
    return [(when - T, own) for when, own in changes(state, "yard", "door", T, T + end)]


def keep(state, series, *spans, **limits):
    with closing(Store(state, **{"days": 400} | limits)) as store:
        store.write({series: [Span(T + start, T + end, own) for start, end, own in spans]})


def test_doubt_an_outage_a_silence_and_a_stop_are_all_unknown(tmp_path, ask):
    assert door(tmp_path) == [] and not list(tmp_path.iterdir())
    with recording(tmp_path) as recorder:
        for second, state in enumerate(["1", "1", None, "b", "b"]):
            recorder.write(scene_at(second, state))
        recorder.write(Event("outage", "no frame \udcff", 0, T + 9, "camera", "yard"))
        recorder.write(Event.of_state(None, scene_at(9, None).frame, ("yard", "door")))
        for second in (10, 11, 500, 501):
            recorder.write(scene_at(second, "b"))
    known = [(0, "1"), (2, None), (3, "b"), (4, None), (10, "b"), (11, None), (500, "b"), (501, None)]
    assert door(tmp_path) == known and changes(tmp_path, "yard", "door", T + 1, T + 1.5) == [(T + 1, "1")]
    assert ask("state seconds", "duration") == [("1", 2), ("b", 3), (None, 496)]
    assert ask("state since before until") == [("b", "2025-06-01T00:00:03+02:00", "1", "2025-06-01T00:00:02+02:00")]
    assert ask("event", "events") == [("outage",)]


def test_time_that_is_played_again_is_replaced_and_the_rest_stands(tmp_path):
    play(tmp_path, "cc", 100)
    for _ in range(2):
        play(tmp_path, "aaabbbbbba")
        assert door(tmp_path) == [(0, "a"), (3, "b"), (9, "a"), (9, None), (100, "c"), (101, None)]
    play(tmp_path, "ddd", 4)
    assert door(tmp_path, 8) == [(0, "a"), (3, "b"), (4, "d"), (6, "b")]


def test_no_span_overlaps_another_however_they_come(tmp_path):
    rng, truth = random.Random(0), {}
    for _ in range(40):
        start, states = rng.randrange(40), rng.choices("aab?", k=rng.randrange(1, 12))
        play(tmp_path, states, start)
        truth |= {second: state for second, state in enumerate(states[:-1], start) if state != "?"}
        with read(tmp_path) as history:
            spans = history.spans(DOOR) if history.series else []
        assert {x - T: own for start, end, own in spans for x in range(int(start), int(end))} == truth
        assert sum(end - start for start, end, _ in spans) == len(truth)


@pytest.mark.parametrize(("day", "hours"), [("2025-03-30", 23), ("2025-10-26", 25)])
def test_a_change_of_clocks(tmp_path, ask, day, hours):
    keep(tmp_path, DOOR, (-100 * DAY, 200 * DAY, "open"))
    stretch = ("--from", day, "--to", f"{day[:-2]}{int(day[-2:]) + 1}")
    assert ask("seconds", "duration", "--by", "day", *stretch) == [(hours * HOUR,)]
    starts = [start for (start,) in ask("start", "occupancy", *stretch)]
    assert len(set(starts)) == hours and sum("T02:00" in start for start in starts) == hours - 23


def test_occupancy_and_a_mean_leave_unknown_time_out(tmp_path, ask):
    keep(tmp_path, Series("lot", "a"), (0, HOUR / 2, "free"), (HOUR / 2, HOUR, "taken"), (2 * HOUR, 3 * HOUR, "free"))
    keep(tmp_path, Series("lot", "b"), (0, 1.5 * HOUR, "taken"))
    keep(tmp_path, Series("lot", "free", "number"), (0, 900, 4), (900, 1800, 2), (2 * HOUR, 3 * HOUR, 1))
    first = [("free", 0.5), ("taken", 1.5)]
    assert ask("state regions", "occupancy") == [*first, ("taken", 0.5), (None, 1.5), ("free", 1), (None, 1)]
    assert ask("mean unknown_seconds", "mean") == [(3, 1800), (None, HOUR), (1, 0)]


@pytest.mark.parametrize(
    ("readings", "use", "jumps"),
    [
        ([9998.0, 9999.5, 0.5, 1.0], 3, 0),  # it rolls over
        ([500.0, 501.0, 0.0, 2.0], 3, 1),  # it is replaced
        ([9500.0, 9501.0, 0.0, 2.0], 3, 1),
        ([500.0, 501.0, 7000.0, 7002.0], 3, 1),
        ([500.0, 501.0, 581.0, 582.0, 502.0, 503.0], 3, 0),  # it is misread for a while
        ([500.0, 9990.0, 501.0, 503.0], 3, 0),
    ],
)
def test_use(tmp_path, ask, readings, use, jumps):
    keep(tmp_path, WATER, *((n * HOUR, (n + 1) * HOUR, x) for n, x in enumerate(readings)))
    assert ask("use in_gap jumps", "use") == [(use, 0, jumps)]


def test_use_in_a_gap_is_given_to_no_day(tmp_path, ask):
    keep(
        tmp_path,
        WATER,
        (0, HOUR, 1.0),
        (2 * HOUR, 3 * HOUR, 2.0),
        (2.5 * DAY, 2.75 * DAY, 7.0),
        (2.75 * DAY, 3 * DAY, 9),
    )
    days = [(1, 0, 22 * HOUR), (None, 0, DAY), (2, 5, DAY / 2)]
    assert ask("use in_gap unknown_seconds", "use") == days
    assert ask("use in_gap unknown_seconds", "use", "--from", "2025-06-03") == days[2:]
    assert ask("use in_gap", "use", "--by", "all") == [(8, 0)]


def test_names_stay_text(tmp_path, cli):
    keep(tmp_path, Series("yard", name := "o'clock %"), (0, 5, "=1+1\x1b"))
    (row,) = csv.DictReader(cli("history", tmp_path, "--name", name, "--format", "csv").out.splitlines())
    assert (row["name"], row["state"]) == (name, "'=1+1\x1b") and "=1+1\\x1b" in cli("history", tmp_path).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("ocupancy", "Did you mean 'occupancy'"),
        ("--name dor", "Did you mean 'door'"),
        ("--camera x", "Choose from yard"),
        ("use --name door", "'door' is not one"),
        ("changes --from noon", "--from is 'noon'"),
        ("changes --from today --to yesterday", "Check --from and --to"),
    ],
)
def test_bad_queries(tmp_path, cli, arguments, cause):
    keep(tmp_path, DOOR, (0, 5, "open"))
    assert cause in cli("history", tmp_path, *arguments.split(), status=2).err


def test_age_and_size_are_bounded(tmp_path, caplog):
    keep(tmp_path, DOOR, (0, 1, "old"), (5 * DAY, 5 * DAY + 1, "new"), days=2)
    assert [state for _, state in door(tmp_path, 9 * DAY)] == [None, "new", None]
    with closing(Store(tmp_path, 400, room=100_000)) as store:
        for start in range(T + 6 * DAY, T + 6 * DAY + 20_000, 100):
            store.write({DOOR: [Span(x, x + 1, "ab"[x % 2]) for x in range(start, start + 100)]})
    assert (tmp_path / FILE).stat().st_size < 120_000 and "oldest tenth" in caplog.text
    assert door(tmp_path, 9 * DAY)[-2] == (6 * DAY + 19_999, "b")


def test_a_damaged_file_is_set_aside(tmp_path, cli, ask, caplog):
    (tmp_path / FILE).write_bytes(b"noise" * 1000)
    assert "Cannot read" in cli("history", tmp_path, status=2).err
    play(tmp_path, "aa")
    assert door(tmp_path) == [(0, "a"), (1, None)] and ask("event", "events") == [("history-damaged",)]
    assert (tmp_path / f"damaged-1.{FILE}").read_bytes() == b"noise" * 1000 and "was damaged" in caplog.text


def test_a_full_disk_loses_nothing_once_there_is_room(tmp_path, caplog):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with recording(tmp_path) as recorder:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            recorder.write(scene_at(0, "a"))
            wait_for(lambda: "waits in memory" in caplog.text)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        recorder.write(scene_at(1, "b"))
        wait_for(lambda: "can be written again. 0 " in caplog.text)
        assert door(tmp_path) == [(0, "a"), (1, "b"), (1, None)]


def test_the_first_format_opens_and_a_later_one_is_left_alone(tmp_path, cli, ask, caplog):
    shutil.copytree(FIXTURES / "history-v1", tmp_path, dirs_exist_ok=True)
    assert ask("name state") == [("door", "closed"), ("water", 12.5)]
    assert "History: from 2025-06-01T00:00:00+02:00" in cli("state", "show", tmp_path).err
    cli("state", "reset", tmp_path)
    play(tmp_path, "aa", 10)
    assert door(tmp_path) == [(0, "open"), (1, "closed"), (2, None), (10, "a"), (11, None)]
    with closing(sqlite3.connect(tmp_path / FILE)) as db:
        db.execute("PRAGMA user_version = 3")
    before = (tmp_path / FILE).read_bytes()
    play(tmp_path, "bb")
    assert "Upgrade" in cli("history", tmp_path, status=2).err and "Upgrade" in caplog.text
    assert (tmp_path / FILE).read_bytes() == before


def test_the_past_follows_a_renamed_class_even_if_nothing_was_recording(tmp_path):
    renames = []
    with recording(tmp_path, renames) as recorder:
        for second, state in enumerate("aabbb"):
            recorder.write(scene_at(second, state))
        renames.append(("b", "c"))
        recorder.write(scene_at(5, "b"))  # it was on its way
        recorder.write(scene_at(6, "c"))
    assert door(tmp_path) == [(0, "a"), (2, "c"), (6, None)]
    renames += [("a", "x"), ("c", "a"), ("x", "c")]
    for second in (10, 12):
        with recording(tmp_path, renames) as recorder:
            recorder.write(scene_at(second, "a"))
            recorder.write(scene_at(second + 1, "a"))
    assert [state for _, state in door(tmp_path) if state] == ["c", "a", "a", "a"]


def test_the_second_format_knows_which_renamings_it_has_followed(tmp_path):
    shutil.copytree(FIXTURES / "history-v2", tmp_path, dirs_exist_ok=True)
    with recording(tmp_path, [("b", "a"), ("a", "c")]) as recorder:
        recorder.write(scene_at(9, "d"))
    assert door(tmp_path)[:2] == [(0, "b"), (1, "c")]


def test_the_benchmark(cli):
    assert "occupancy" in cli("bench", "history", "--days", 2, "--bays", 3).err


@pytest.fixture
def stream(cli, exported, tmp_path):
    def run(source, *options, status=0):
        own = ("--model", exported, "--state", tmp_path / "state", "--out", "-", "--max-error", 0.1)
        return cli("stream", "--source", source, *own, *options, status=status)

    return run


def test_a_recording_has_a_history_only_with_its_real_time(stream, scene, tmp_path, ask):
    assert labelled(stream(scene.video, "--max-frames", 2).out)[0]["time"] == 0
    assert not (tmp_path / "state" / FILE).exists()
    for _ in range(2):
        found = labelled(stream(scene.video, "--max-frames", 13, "--start-time=2025-06-01", "--frame-interval=300").out)
        assert [record["time"] for record in found] == list(range(T, T + HOUR + 1, 300))
        seconds = dict(ask("state seconds", "duration", state=tmp_path / "state"))
        assert sum(seconds.values()) == HOUR and seconds[found[5]["state"]]


def test_times_from_pictures(stream, tmp_path):
    def times(source, status=0):
        output = stream(source, "--start-time", "pictures", status=status)
        return output.err if status else [record["time"] for record in labelled(output.out)]

    (folder := tmp_path / "pictures").mkdir()
    for n, tags in enumerate([{0x9003: "2025:10:26 02:50:00"}, {0x9003: "2025:10:26 02:10:00"}]):
        (exif := Image.Exif())[0x8769] = tags
        Image.new("RGB", (32, 32)).save(folder / f"{n}.jpg", exif=exif)
    exif[0x8769] = {0x9003: "2025:10:26 02:00:00", 0x9011: "+00:00", 0x9291: "5"}
    Image.new("RGB", (32, 32)).save(folder / "2.jpg", exif=exif)
    (folder / "3.jpg").write_bytes(b"cut")
    Image.new("RGB", (32, 32)).save(folder / "2025-10-26_04_00_00.png")
    utc = datetime.fromisoformat("2025-10-26T00:00+00:00").timestamp()
    assert [x - utc for x in times(folder)] == [3000, 4200, 7200.5, 10800]
    assert "--frame-interval too" in stream(folder, "--start-time", "2025-06-01", status=2).err
    Image.new("RGB", (32, 32)).save(folder / "z.png")
    assert "z.png has no time" in times(folder, 2)

    with av.open(str(tmp_path / "clip.mp4"), "w") as video:
        video.metadata["creation_time"] = "2025-05-31T22:00:00Z"
        track = video.add_stream("mpeg4", 2, width=32, height=32)
        for frame in (*(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8)) for _ in range(2)), None):
            video.mux(track.encode(frame))
    assert times(tmp_path / "clip.mp4") == [T, T + 0.5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--frame-interval 5", "--start-time too"),
        ("--start-time noon", "--start-time is 'noon'"),
        ("--start-time 2999-01-01 --frame-interval 1", "in the future"),
        ("--start-time 2025-06-01 --follow", "its own times"),
    ],
)
def test_bad_times(stream, scene, options, cause):
    assert cause in stream(scene.data, *options.split(), status=2).err


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_the_history_and_the_reading_survive_kills(scene, exported, tmp_path, kills):
    """A camera writes a picture of two wheels again and again. After each kill it begins with a lower reading."""
    frames, truth, state = read_video(scene.video)[:400], list(map(int, scene.truth)), tmp_path / "state"
    wheels, rng = {truth[n]: frames[n] for n in range(395, 0, -10)}, np.random.default_rng(0)
    (tmp_path / "site.toml").write_text(
        f"source = '{tmp_path}/now.png'\nfollow = true\nmodel = '{exported}'\nstate = '{state}'\n"
        "smooth = false\nalign = false\nmethod = 'none'\n[regions.d0]\ncrop = '0,0,0.5,1'\n"
        "[regions.d1]\ncrop = '0.5,0,0.5,1'\n[values.water]\ndigits = ['d0', 'd1']\n"
    )

    def write(number):
        picture = np.hstack([wheels[x] for x in divmod(number, 10)])
        noisy = (picture + rng.normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(tmp_path / "x.png")
        (tmp_path / "x.png").replace(tmp_path / "now.png")

    def show(number):
        """Returns the value's record."""
        before = len(values())
        write(number)
        return wait_for(lambda: values()[before:])[-1]

    def values():
        return [x for x in records(out.read_text().rpartition("\n")[0]) if "value" in x] if out.exists() else []

    def stored():
        return changes(state, "camera", "water", 0, time.time())

    earlier = []
    for kill in range(kills):
        out, reading = tmp_path / f"{kill}.jsonl", 10 + kill
        write(10)
        with subprocess.Popen(command("stream", "--config", tmp_path / "site.toml", "--out", out)) as process:
            try:
                wait_for(values)
                if kill:  # a meter that had forgotten would believe this
                    assert all(show(reading - 2)["status"] != "ok" for _ in range(5))
                wait_for(lambda: show(reading)["state"] == reading)  # noqa: B023
                wait_for(lambda: reading in [x for _, x in stored()])  # noqa: B023
                show(reading)
            finally:
                process.send_signal(signal.SIGKILL)
        found = stored()
        assert found[: len(earlier)] == earlier and found[-1][1] is None
        earlier = found
    assert [x for _, x in earlier if x is not None] == list(range(10, 10 + kills))
    assert all(None in (a[1], b[1]) for a, b in pairwise(earlier))
    with closing(sqlite3.connect(state / FILE)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
