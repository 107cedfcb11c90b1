"""Values on the page, in a browser."""

import csv
import re
import time
from contextlib import closing
from datetime import datetime

from playwright.sync_api import expect
from yard import button

from edgeunidg.history.format import Series, Span
from edgeunidg.history.store import Store

NAME = "<b>water"


def test_a_meter_is_set_up_taught_charted_and_deleted(site, phone):
    page = phone
    site.write(bays=3, classes=[])
    site.show("open", "shut", "van")
    site.start()
    run = site.run
    page.goto(site.url("setup"))
    button(page, "+ Add a value").tap()
    button(page, "A meter").tap()
    page.get_by_label("Value's name").fill("Water")
    for region in ("bay-2", "bay-1", "bay-2", "bay-2", "bay-3"):
        page.get_by_role("dialog").get_by_role("button", name=region).tap()
    for label, text in {"Decimals": "1", "Unit": "m3", "Device class": "water"}.items():
        page.get_by_label(label).fill(text)
    button(page, "Save value").tap()
    expect(page.get_by_label("Unit")).to_have_accessible_description(re.compile("Home Assistant needs one of m³"))
    page.get_by_label("Unit").fill("m³")
    button(page, "Save value").tap()
    button(page, "Water A meter of 3 digits").tap()
    page.get_by_label("Value's name").fill(NAME)
    button(page, "Save value").tap()
    then = round(time.time()) - 20 * 3600
    with closing(Store(site.folder / "state", days=30)) as store:
        hours = (0, 2, 15.1), (2, 5, 16), (9, 15, 17)
        spans = [Span(then + 3600 * start, then + 3600 * end, x) for start, end, x in hours]
        store.write({Series("yard", "water", "meter"): spans})
    page.get_by_role("link", name="Watch").tap()
    page.get_by_role("link", name=NAME).tap()
    expect(page.locator(".side .notice")).to_contain_text("It knows no digits yet")
    assert [x["name"] for x in run.api("site")["models"][0]["classes"]] == list("0123456789")
    page.get_by_label("What the meter shows").fill("17.2")
    button(page, "Set reading").tap()
    expect(page.locator(".verdict .label")).to_have_text("17.2 m³")

    expect(page.locator(".chart path")).to_have_attribute("d", re.compile("M.*V.*M"))  # a step, and a gap
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").tap()
    rows = list(csv.DictReader(download.value.path().read_text().splitlines()))
    assert [row["state"] for row in rows] == ["", "15.1", "16", "", "17", "", "17.2"]
    assert datetime.fromisoformat(rows[1]["time"]).timestamp() == then
    assert "no such value" in run.api("history", 400, camera="yard", name="bay-1")["error"]
    assert "hours" in run.api("history", 400, camera="yard", name="water", hours="nan")["error"]

    page.get_by_role("link", name="Set up").tap()
    button(page, "+ Add a value").tap()
    page.get_by_label("Value's name").fill("nines")
    page.get_by_label("Class to count").select_option("9")
    button(page, "Save value").tap()
    expect(button(page, "nines A count of 9")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    model = run.api("site")["models"][0]["id"]
    assert "needs the class '9'" in run.api("delete-class", 400, model=model, label="9")["error"]

    button(page, "bay-1").tap()
    button(page, "Delete").tap()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(NAME)
    button(page, "Cancel").tap()
    page.get_by_role("button", name=NAME).tap()
    button(page, "Delete value").tap()
    button(page.get_by_role("dialog"), "Delete").tap()
    expect(page.get_by_role("button", name=NAME)).to_have_count(0)
    assert NAME not in site.file.read_text() and 'count = "9"' in site.file.read_text()
