"""A region's past, without a browser."""

import os
import shutil
from contextlib import closing
from time import time

import numpy as np
import pytest
from helpers import FIXTURES, wait_for

from edgeunidg.config import SiteConfig
from edgeunidg.history.format import Series, Span
from edgeunidg.history.store import Store
from edgeunidg.studio.chart import Stretch
from edgeunidg.studio.timeline import Timeline
from edgeunidg.types import Frame, Prediction, Scene

PLACE = "yard", "gate"


def seen(state, since=0.0):
    frame = Frame(np.full((8, 8, 3), 90, np.uint8), 0, time(), "yard")
    return Prediction(frame, state, 1, (), 0, camera="yard", region="gate", state=state, since=since)


def following(state, **settings):
    site = SiteConfig.of({"state": state, "cameras": {"yard": {"source": "a.mp4"}}, **settings})
    (timeline := Timeline()).follow(site, [PLACE])
    return timeline


def test_saved_changes_open_and_stay_few_and_a_damaged_one_is_named(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("edgeunidg.studio.timeline._EVERY_S", 0)
    monkeypatch.setattr("edgeunidg.studio.timeline._LASTING_S", 0)
    shutil.copytree(FIXTURES / "timeline-v1", tmp_path, copy_function=shutil.copy, dirs_exist_ok=True)
    (folder,) = tmp_path.glob("timeline/*")
    (folder / "2.jpg").write_bytes((folder / "1.jpg").read_bytes()[:-20])
    assert not following(tmp_path, history_days=0).changes(PLACE)
    timeline = following(tmp_path)
    assert [x.about.state for x in timeline.changes(PLACE)] == ["open"] and "2.jpg is left out" in caplog.text

    for prediction in (seen(str(n // 2)) for n in range(80)):
        timeline.write(Scene("yard", prediction.frame, (prediction,)))
    wait_for(lambda: sorted(int(x.stem) for x in folder.glob("[0-9]*.jpg")) == list(range(13, 43)))
    assert [x.about.state for x in following(tmp_path).changes(PLACE)] == [str(n) for n in range(39, 9, -1)]


def test_a_deleted_region_s_pictures_end_with_the_history(tmp_path):
    (folder := tmp_path / "timeline/deleted").mkdir(parents=True)
    for days in (1, 3):
        (folder / f"{days}.jpg").touch()
        os.utime(folder / f"{days}.jpg", (time() - days * 86400,) * 2)
    following(tmp_path, history_days=2)
    assert [path.name for path in folder.iterdir()] == ["1.jpg"]


@pytest.mark.parametrize(
    ("live", "ago", "states"),
    [(None, 0, [None, "=a", None]), ("=a", 60, [None, "=a"]), ("b", 2, [None, "=a", None, "b"])],
)
def test_what_is_not_yet_written_is_no_gap(tmp_path, live, ago, states):
    with closing(Store(tmp_path, days=1)) as store:
        store.write({Series(*PLACE): [Span(time() - 60, time() - 8, "=a")]})
    stretch = Stretch.until_now(tmp_path, PLACE, 1, live and seen(live, time() - ago))
    assert [state for _, state in stretch.changes] == states and b",'=a\r\n" in stretch.csv()


def test_a_long_history_is_thinned_but_keeps_its_peak_and_its_gap():
    changes = [(n, {5001: 99, 7002: None}.get(n, n % 7)) for n in range(100_000)]
    drawn = Stretch(0, 100_000, changes).drawn()["changes"]
    assert len(drawn) <= 2500 and {(5001, 99), (7002, None), changes[-1]} <= set(drawn)
