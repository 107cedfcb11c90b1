"""Turning a camera's picture on the page."""

import numpy as np
import pytest
from playwright.sync_api import expect
from yard import button

from edgeunidg.pictures.decoding import read_image


def test_regions_and_examples_turn_with_the_picture_unless_the_camera_was_turned(site, desktop):
    site.write()
    site.start()
    site.teach("open", "shut")
    files = sorted(site.folder.glob("state/cameras/yard/*/examples/*/*.png"))
    written, taught = site.file.read_text(), list(map(read_image, files))

    def camera():
        return site.run.api("site")["cameras"][0]

    def reads_rightly():
        said = [x["prediction"] and (x["prediction"]["label"], x["prediction"]["status"]) for x in camera()["regions"]]
        return [x and x[0] for x in said] == ["open", "shut"] and "view-lost" not in str(said)

    def examples_are_turned_by(quarters):
        return all(np.array_equal(read_image(x), np.rot90(y, -quarters)) for x, y in zip(files, taught, strict=True))

    desktop.goto(site.url("setup"))
    button(desktop, "Change camera").click()
    desktop.get_by_label("Turn the picture").select_option("90")
    expect(desktop.get_by_label("The camera itself")).not_to_be_checked()
    button(desktop, "Save camera").click()
    expect(button(desktop, "Undo")).to_be_visible()
    assert camera()["turn"] == 90 and len(files) == 2 and examples_are_turned_by(1)
    assert camera()["regions"][0]["box"] == pytest.approx([132 / 160, 4 / 256, 24 / 160, 24 / 256], abs=0.005)
    site.run.until(reads_rightly)

    button(desktop, "Undo").click()
    site.run.until(lambda: site.file.read_text() == written and examples_are_turned_by(0))

    site.camera.picture = site.camera.picture[::-1, ::-1]
    change = {"do": "change-camera", "camera": "yard", "turn": 180, "remounted": True}
    site.run.api("edit", changes=[change])
    site.run.until(reads_rightly)
    assert examples_are_turned_by(0) and site.file.read_text().count("crop = '") == 2
