"""Values on the page, in a browser."""

import csv
import re
import time
from contextlib import closing
from datetime import datetime

import rig
from playwright.sync_api import expect

from edgeunidg.history.format import Series, Span
from edgeunidg.history.store import Store
from edgeunidg.studio.chart import Stretch

expect.set_options(timeout=60_000)
NAME = "<b>water"


def test_a_meter_is_set_up_taught_charted_and_deleted(page, mjpeg_meter, backbone, tmp_path, monkeypatch):
    def button(name):
        return page.get_by_role("button", name=name, exact=True)

    monkeypatch.chdir(tmp_path)
    (site := tmp_path / "site.toml").write_text(
        f"max-fps = 10\n[cameras.cellar]\nsource = '{mjpeg_meter.url}'\nclasses = []\n{mjpeg_meter.regions}"
    )
    (tmp_path / "state").mkdir()
    then = round(time.time()) - 20 * 3600
    with closing(Store(tmp_path / "state", days=30)) as store:
        spans = [
            Span(then + 3600 * start, then + 3600 * end, x) for start, end, x in [(0, 2, 15.1), (2, 5, 16), (9, 15, 17)]
        ]
        store.write({Series("cellar", NAME, "meter"): spans})
    with rig.Started("--backbone", backbone) as run:
        page.goto(f"http://127.0.0.1:{run.port}/#setup")
        expect(page.locator(".state")).to_have_text("Live")
        button("+ Add a value").click()
        button("A meter").click()
        page.get_by_label("Value's name").fill(NAME)
        for region in ("d1", "d0", "d1", "d1", "d2"):
            page.get_by_role("group", name="Regions").get_by_role("button", name=region).click()
        for label, text in {"Decimals": "1", "Unit": "m3", "Device class": "water"}.items():
            page.get_by_label(label).fill(text)
        button("Save value").click()
        expect(page.get_by_role("alert")).to_contain_text("Home Assistant needs one of m³")
        page.get_by_label("Unit").fill("m³")
        button("Save value").click()
        page.get_by_role("link", name="Watch").click()
        page.locator(".value").click()
        expect(page.locator(".side .notice")).to_contain_text("It knows no digits yet")
        assert [x["name"] for x in run.api("site")["models"][0]["classes"]] == list("0123456789")
        page.get_by_label("What the meter shows").fill("17.2")
        button("Set reading").click()
        expect(page.locator(".verdict .label")).to_have_text("17.2 m³")

        expect(page.locator(".chart path")).to_have_attribute("d", re.compile("M.*V.*M"))  # a step, and a gap
        with page.expect_download() as download:
            page.get_by_role("link", name="Download CSV").click()
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
        assert [row["state"] for row in rows[:6]] == ["", "15.1", "16", "", "17", ""]
        assert datetime.fromisoformat(rows[1]["time"]).timestamp() == then
        run.until(lambda: 17.2 in dict(run.api("history", camera="cellar", name=NAME)["changes"]).values())
        assert "no such value" in run.api("history", 400, camera="cellar", name="d0")["error"]
        assert "hours" in run.api("history", 400, camera="cellar", name=NAME, hours="nan")["error"]

        page.get_by_role("link", name="Set up").click()
        button("+ Add a value").click()
        page.get_by_label("Value's name").fill("nines")
        page.get_by_label("Class to count").select_option("9")
        button("Save value").click()
        expect(button("nines A count of 9")).to_be_visible()
        model = run.until(lambda: [x for x in run.api("site")["models"] if x["running"]])[0]
        assert "needs the class '9'" in run.api("delete-class", 400, model=model["id"], label="9")["error"]
        regions = [{"name": x, "was": x, "model": model["path"]} for x in ("d0", "d1", "d2")]
        assert "needs regions with" in run.api("regions", 400, camera="cellar", regions=regions)["error"]
        assert "class 'ten'" in run.api("value", 400, camera="cellar", name="x", count="ten")["error"]

        page.get_by_role("button", name=NAME).click()
        button("Delete value").click()
        expect(page.get_by_role("button", name=NAME)).to_have_count(0)
        assert NAME not in site.read_text() and 'count = "9"' in site.read_text()


def test_a_long_history_is_thinned_but_keeps_its_peak_and_its_gap():
    changes = [(n, {5001: 99, 7002: None}.get(n, n % 7)) for n in range(100_000)]
    drawn = Stretch(0, 100_000, changes).drawn()["changes"]
    assert len(drawn) <= 2500 and {(5001, 99), (7002, None), changes[-1]} <= set(drawn)
