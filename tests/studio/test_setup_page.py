"""Setting up, as the owner does it: in a browser."""

import json
import re
import signal

import pytest
import rig
from helpers import wait_for
from playwright.sync_api import expect
from secured import SelfSigned, WebCamera
from yard import BAY, COLUMNS, ROWS, button, crop, drag

WIDTH, HEIGHT = BAY * COLUMNS, BAY * ROWS


def shares(bay):
    left, top, width, height = crop(bay)
    return left / WIDTH, top / HEIGHT, width / WIDTH, height / HEIGHT


def centre(bay):
    left, top, width, height = shares(bay)
    return left + width / 2, top + height / 2


def draw(page, bay):
    left, top, width, height = shares(bay)
    page.wait_for_selector("canvas[data-ready=true]")
    drag(page, page.locator("figure"), (left, top), (left + width, top + height))


def save(page):
    button(page, "Save regions").click()
    expect(page.locator(".unsaved-bar")).to_have_count(0)


def regions(site):
    return {x["title"]: x for x in site.run.api("site")["cameras"][0]["regions"]}


def sensors(site):
    """As Home Assistant has them: each one's id, by its name."""
    configs = (json.loads(x) for topic, x in dict(site.listener.messages).items() if "homeassistant/" in topic and x)
    return {x["name"]: x["unique_id"] for config in configs for x in config["components"].values() if "name" in x}


def test_from_an_empty_folder_to_home_assistant_and_through_a_kill(site, desktop, phone):
    site.start()
    page = desktop
    page.goto(site.url())
    page.get_by_label("Name").fill("<b>yard")
    page.get_by_label("Address").fill("missing.mp4")
    button(page, "Add camera").click()
    expect(page.get_by_label("Address")).to_have_accessible_description(re.compile("missing.mp4"))
    page.get_by_label("Address").fill(f"rtsp://admin@127.0.0.1:{site.camera.port}/live")
    page.get_by_label("Password").fill("wrong")
    button(page, "Add camera").click()
    expect(page.get_by_role("alert")).to_contain_text("refuses the user or the password")
    button(page, "Change camera").click()
    page.get_by_label("Address or").fill(site.camera.url)
    button(page, "Save camera").click()
    expect(page.get_by_role("dialog")).to_have_count(0)

    draw(page, 0)
    page.get_by_label("Region's name").fill("<i>gate")
    page.get_by_label("Classes").fill("open, shut")
    draw(page, 1)
    page.get_by_label("Region's name").fill("<i>gate")
    button(page, "Save regions").click()
    expect(page.get_by_label("Region's name")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Region's name").fill("door")
    save(page)
    page.get_by_label("Broker", exact=True).fill(site.broker.url)
    button(page, "Connect").click()
    expect(page.get_by_role("region", name="Home Assistant").locator(".state")).to_have_text("Connected")
    site.teach("open", "shut")
    entity = site.run.until(lambda: sensors(site).get("door"))

    # Two tabs change the same region.
    phone.goto(site.url("setup"))
    button(phone, "door").tap()
    phone.get_by_label("Region's name").fill("hatch")
    button(page, "door").click()
    page.get_by_label("Region's name").fill("side door")
    drag(page, page.locator("figure"), centre(1), centre(2))
    save(page)
    button(phone, "Save regions").tap()
    expect(phone.get_by_role("alert")).to_contain_text("changed meanwhile")
    assert list(regions(site)) == ["<i>gate", "side door"]
    button(phone, "Keep my change").tap()
    save(phone)
    expect(button(page, "hatch")).to_be_visible()
    site.run.until(lambda: regions(site)["hatch"]["box"] == pytest.approx(shares(2), abs=0.005))
    site.run.until(lambda: sensors(site).get("hatch") == entity)

    button(phone, "hatch").tap()
    button(phone, "Delete").tap()
    expect(phone.locator(".effects")).to_contain_text("Home Assistant")
    button(phone.get_by_role("dialog"), "Delete").tap()
    site.run.until(lambda: "hatch" not in sensors(site))
    button(phone, "Undo").tap()
    site.run.until(lambda: sensors(site).get("hatch") == entity)
    phone.close()

    # An edit that takes long shows so, and is taken back if it is cancelled.
    button(page, "hatch").click()
    page.get_by_label("Region's name").fill("never")
    site.run.suspend()
    button(page, "Save regions").click()
    button(page.locator(".progress"), "Cancel").click()
    site.run.resume()
    expect(page.locator(".toast")).to_contain_text("Nothing has changed")
    button(page, "Discard").click()
    button(page, "Change camera").click()
    page.get_by_role("dialog").get_by_label("Name").fill("never")
    site.run.suspend()
    button(page, "Save camera").click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    with page.expect_response(re.compile("undo-edit")):
        site.run.resume()
    assert "never" not in site.file.read_text()

    assert "zq9" not in site.file.read_text() + json.dumps(site.run.api("site")) + "".join(site.run.log)
    assert (site.folder / "site.secrets.toml").stat().st_mode & 0o077 == 0
    site.stop(signal.SIGKILL)
    wait_for(lambda: "offline" in dict(site.listener.messages).values())
    site.listener.messages.clear()
    site.show("shut", "van", "open")
    site.start()
    page.get_by_role("link", name="Watch").click()
    expect(page.locator(".region small")).to_have_text(["<i>gate", "hatch"])
    expect(page.locator(".region .label")).to_have_text(["shut", "open"])
    site.run.until(lambda: sensors(site).get("hatch") == entity)
    assert page.locator("b:text('yard'), i:text('gate')").count() == 0 and site.stop() == 0


def test_forty_bays_are_laid_out_by_touch_and_read_at_a_glance(site, phone, desktop):
    site.write(bays=1, more="[cameras.yard.values.free]\ncount = 'open'\n")
    site.file.write_text(site.file.read_text().replace("max-fps = 4", "max-fps = 1"))
    site.start()
    phone.goto(site.url("setup"))
    figure = phone.locator("figure")
    phone.locator(".box").tap()
    button(phone, "Make a row").tap()
    phone.get_by_label("Regions in the row").fill("8")
    drag(phone, figure, (centre(0)[0] + 4 * shares(0)[2], centre(0)[1]), centre(7))
    button(phone, "Finish row").tap()
    button(phone, "Select several").tap()
    drag(phone, figure, (0.002, 0.003), (0.99, 1 / ROWS))
    expect(phone.get_by_text("8 regions are selected")).to_be_visible()
    for row in range(1, ROWS):
        button(phone, "Copy").tap()
        expect(phone.locator(".box")).to_have_count(COLUMNS * (row + 1))
        last = phone.locator(".box[aria-pressed=true]").last
        box, whole = last.bounding_box(), figure.bounding_box()
        x, y = ((box[a] + box[b] / 2 - whole[a]) / whole[b] for a, b in (("x", "width"), ("y", "height")))
        drag(phone, figure, (x, y), centre(COLUMNS * row + 7))
    button(phone, "Select several").tap()
    phone.locator(".box").last.tap()
    phone.get_by_label("Model").select_option(label="A new model")
    phone.get_by_label("Classes").fill("up, down")
    save(phone)
    site.run.until(lambda: len(regions(site)) == 40)
    assert len(site.run.api("site")["models"]) == 2
    boxes = {title: region["box"] for title, region in regions(site).items()}
    assert boxes == {f"bay-{bay + 1}": pytest.approx(shares(bay), abs=0.01) for bay in range(40)}
    assert phone.evaluate("document.documentElement.scrollWidth") == phone.viewport_size["width"]

    shades = ["open", "shut"] * 20
    site.teach(*shades[:4])
    site.show(*shades)
    phone.get_by_role("link", name="Watch").tap()
    counts = phone.get_by_role("group", name="Show").get_by_role("button")
    expect(counts).to_have_text(["40 in all", "20 open", "19 shut", "1 unknown"])
    expect(phone.locator(".value b")).to_have_text("20")
    counts.last.tap()
    expect(phone.locator(".region small")).to_have_text(["bay-40"])
    phone.close()

    desktop.goto(site.url("setup"))
    desktop.locator(".box").nth(38).click()
    desktop.locator(".box").nth(39).click(modifiers=["Shift"])
    desktop.keyboard.press("ArrowUp")
    expect(desktop.locator(".unsaved-bar")).to_contain_text("2 unsaved")
    desktop.keyboard.press("Control+z")
    desktop.keyboard.press("Delete")
    button(desktop.get_by_role("dialog", name="Delete 2 regions?"), "Delete").click()
    expect(desktop.locator(".toast")).to_contain_text("Deleted 2 regions")
    assert desktop.locator(".box").count() == 38
    desktop.keyboard.press("Control+z")
    expect(desktop.locator(".box")).to_have_count(40)


def test_a_camera_s_own_certificate_is_trusted_by_its_fingerprint_and_a_changed_one_is_not(
    tmp_path, monkeypatch, phone
):
    own, other = SelfSigned(tmp_path / "own.pem"), SelfSigned(tmp_path / "other.pem")
    monkeypatch.chdir(tmp_path)
    with WebCamera(tmp_path, "SHA-256", own.file) as camera, rig.Started() as run:
        run.api("edit", changes=[{"do": "add-camera", "name": "yard", "source": f"{camera.url}/snap"}])
        phone.goto(f"http://127.0.0.1:{run.port}/#setup")
        offer = phone.get_by_role("group", name="Certificate")
        expect(offer).to_contain_text(own.fingerprint)
        assert not camera.requests
        button(phone, "Trust this certificate").click()
        phone.wait_for_selector("canvas[data-ready=true]")
        expect(offer).to_have_count(0)
        camera.certificate = other.file
        expect(offer).to_contain_text(other.fingerprint)
        expect(offer).to_contain_text("has changed")
    assert f'camera-fingerprint = "{own.fingerprint}"' in (tmp_path / "site.toml").read_text()
