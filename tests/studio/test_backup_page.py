"""A backup made on one box's page, and restored on another's."""

import socket
import zipfile
from pathlib import Path

import numpy as np
import rig
from PIL import Image
from playwright.sync_api import expect
from yard import SHADES, button


def test_a_taught_site_moves_to_another_box(site, desktop, phone, tmp_path, monkeypatch):
    def labels():
        regions = [x for camera in site.run.api("site")["cameras"] for x in camera["regions"]]
        return [x["prediction"] and x["prediction"]["label"] for x in regions]

    def taught():
        return {path.relative_to(path.parents[2]) for path in Path("state").glob("cameras/*/*/examples/*/*.png")}

    def teach(label):
        Image.fromarray(np.full((24, 24, 3), SHADES[label], np.uint8)).save(file := tmp_path / "a.png")
        model = site.run.api("site")["models"][0]["id"]
        assert site.run.post(f"/api/upload?model={model}&name=a&label={label}", file.read_bytes())[0] == 200

    def download(name):
        with desktop.expect_download() as started:
            button(desktop, "Download a backup").click()
        started.value.save_as(tmp_path / name)
        with zipfile.ZipFile(tmp_path / name) as archive:
            return b"".join(map(archive.read, archive.namelist()))

    def restore(page, name):
        page.get_by_label("Restore a backup").set_input_files(tmp_path / name)
        button(page, "Restore").click()

    site.write()
    site.show("open", "shut")
    site.start()
    site.run.until(lambda: site.run.api("site")["models"][0]["running"])
    teach("open"), teach("shut")
    site.run.until(lambda: labels() == ["open", "shut"])
    examples = taught()
    desktop.goto(site.url("setup"))
    assert rig.PASSWORD.encode() not in download("plain.zip")
    desktop.get_by_label("Include the passwords").check()
    assert rig.PASSWORD.encode() in download("all.zip")

    teach("van")
    restore(desktop, "plain.zip")
    expect(desktop.locator("#restored")).to_contain_text("before-restore-1")
    expect(desktop.locator("#restored")).not_to_contain_text("again")
    site.run.until(lambda: labels() == ["open", "shut"])
    assert taught() == examples and list(Path("before-restore-1").glob("**/examples/van/*.png"))

    Path("state/large").write_bytes(bytes(30_000_000))
    # A download that is never read holds up neither other requests nor the end.
    with socket.create_connection(("127.0.0.1", site.port)) as stalled:
        stalled.sendall(b"POST /api/backup HTTP/1.0\r\nContent-Type: application/json\r\n\r\n")
        assert b" 200 " in stalled.recv(20)
        site.run.until(lambda: labels() == ["open", "shut"])
        assert site.stop() == 0 and "Traceback" not in "".join(site.run.log)

    (other := tmp_path / "other").mkdir()
    monkeypatch.chdir(other)
    site.start()
    phone.goto(site.url("setup"))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "all.zip").read_bytes()[:-99])
    restore(phone, "cut.zip")
    expect(phone.get_by_role("dialog")).to_contain_text("it is damaged")
    assert not list(other.iterdir())
    button(phone, "Cancel").tap()
    restore(phone, "all.zip")
    expect(phone.locator("#restored")).to_contain_text("The site is as it was")
    site.run.until(lambda: labels() == ["open", "shut"])
    assert taught() == examples and phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
