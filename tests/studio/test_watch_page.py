"""What the page shows is true, in a browser."""

import csv
import signal

import numpy as np
from playwright.sync_api import expect
from yard import button


def test_nothing_old_looks_live_and_the_past_outlasts_a_kill(site, desktop, phone):
    def shows(state, labels, count):
        expect(phone.locator(".state")).to_have_text(state)
        expect(phone.locator(".region .label")).to_have_text(labels)
        expect(phone.locator(".value b")).to_have_text(count)

    site.write(more="[cameras.yard.values.free]\ncount = 'open'\n")
    site.start()
    site.teach("open", "shut")
    phone.goto(site.url())
    shows("Live", ["open", "shut"], "1")
    site.show("shut", "shut")
    shows("Live", ["shut", "shut"], "0")

    site.camera.picture = np.full_like(site.camera.picture, 12)
    shows("Covered or dark", ["Unknown"] * 2, "Unknown")
    site.run.until(lambda: sum(b'"blank"' in x.read_bytes() for x in site.folder.glob("state/timeline/*/?.jpg")) == 2)
    site.show("open", "shut")
    shows("Live", ["open", "shut"], "1")

    site.run.suspend()  # it hangs, and refuses no connection
    shows("No connection", ["Unknown"] * 2, "Unknown")
    expect(phone.locator(".age")).to_contain_text("old")
    site.run.resume()
    shows("Live", ["open", "shut"], "1")

    site.camera.stop()
    shows("No picture", ["Unknown"] * 2, "Unknown")
    expect(phone.locator(".age")).to_contain_text("old")
    site.camera.start()
    shows("Live", ["open", "shut"], "1")
    expect(phone.locator(".age")).to_have_count(0)

    site.stop(signal.SIGKILL)
    expect(phone.locator("#connection")).to_contain_text("does not answer")
    shows("No connection", ["Unknown"] * 2, "Unknown")
    site.start()
    shows("Live", ["open", "shut"], "1")
    phone.close()

    desktop.goto(site.url("region?camera=yard&region=bay-1"))
    expect(desktop.locator(".legend .chip")).to_have_text(["open", "shut"])
    with desktop.expect_download() as download:
        desktop.get_by_role("link", name="Download CSV").click()
    states = [row["state"] for row in csv.DictReader(download.value.path().read_text().splitlines())]
    assert states[:4] == ["", "open", "shut", ""] and states[-2:] == ["", "open"]

    desktop.get_by_role("region", name="Changes").get_by_role("button", name="Blank").click()
    button(desktop.get_by_role("dialog"), "shut").click()
    expect(desktop.get_by_role("region", name="Changes")).to_contain_text("You said shut")
