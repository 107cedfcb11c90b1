"""`edgeunidg start`, as its owner uses it: in a browser."""

import json
import re
import signal
from contextlib import ExitStack, closing

import numpy as np
import pytest
import rig
from helpers import wait_for, write_video
from playwright.sync_api import expect

expect.set_options(timeout=60_000)
SHADES = {"open": (40, 170, 60), "shut": (200, 60, 40), "van": (240, 240, 250)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (empty := tmp_path / "site").mkdir()
    monkeypatch.chdir(empty)
    return empty


def gate(states, frames=15):
    """A yard whose left half shows these in turn."""
    rng = np.random.default_rng(0)
    yard = np.kron(rng.integers(60, 160, (12, 16, 3)), np.ones((8, 8, 1)))
    for state in states:
        for _ in range(frames):
            frame = yard + rng.normal(0, 2, yard.shape)
            frame[20:76, 8:56] = frame[20:76, 8:56] / 3 + 2 / 3 * np.array(SHADES[state])
            yield frame.clip(0, 255).astype(np.uint8)


def drag(page, figure, start, end):
    box = figure.bounding_box()
    for (x, y), press in ((start, page.mouse.down), (end, page.mouse.up)):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        press()


def shade_of(tile):
    return tile.locator("img").evaluate(
        """async image => {
          await image.decode();
          const context = new OffscreenCanvas(1, 1).getContext("2d");
          context.drawImage(image, image.naturalWidth / 2, image.naturalHeight / 2, 1, 1, 0, 0, 1, 1);
          const [red, green] = context.getImageData(0, 0, 1, 1).data;
          return green > red ? "open" : "shut";
        }"""
    )


def test_from_an_empty_folder_to_home_assistant_and_through_a_kill(page, folder, backbone, tmp_path):
    clips = [write_video(tmp_path / f"{x[0]}.avi", list(gate(x))) for x in (["open", "shut"], ["van"])]

    def button(name):
        return page.get_by_role("button", name=name, exact=True)

    with ExitStack() as stack:
        camera = stack.enter_context(closing(rig.RtspCamera(clips[0], tmp_path / "camera")))
        broker = stack.enter_context(closing(rig.Broker(tmp_path)))
        camera.start("128x96"), broker.start()
        listener = stack.enter_context(closing(rig.Listener(broker)))
        run = stack.enter_context(rig.Started("--backbone", backbone))
        page.goto(f"http://127.0.0.1:{run.port}/")

        page.get_by_label("Name").fill("<b>yard")
        page.get_by_label("Address").fill(f"rtsp://admin@127.0.0.1:{camera.port}/live")
        page.get_by_label("Password").fill("wrong")
        button("Add camera").click()
        expect(page.get_by_role("alert")).to_contain_text("refuses the user or the password")
        button("Change address").click()
        page.get_by_label("Address or").fill(camera.url)
        button("Save address").click()
        page.wait_for_selector("canvas[data-ready=true]")
        drag(page, page.locator("figure"), (0.05, 0.2), (0.45, 0.8))
        page.get_by_label("Region's name").fill("gate")
        page.get_by_label("Classes").fill("open, shut")
        button("Save regions").click()
        page.get_by_role("link", name="Next: label").click()

        model = wait_for(lambda: [x for x in run.api("site")["models"] if x["running"]])[0]["id"]
        wait_for(lambda: len(run.api("pictures", model=model)["groups"]) == 2)
        page.get_by_role("button", name=re.compile("Refresh|Show .* new")).click()
        expect(groups := page.locator(".group")).to_have_count(2)
        for left in (1, 0):
            wanted = shade_of(groups.first.locator(".tile").first)
            groups.first.get_by_role("button", name="Select all").click()
            expect(page.locator(".dock")).to_contain_text("selected")
            page.keyboard.press("1" if wanted == "open" else "2")
            expect(page.locator(".toast")).to_contain_text(f"as {wanted}")
            if left:
                expect(groups).to_have_count(1)
                page.keyboard.press("Control+z")
                expect(groups).to_have_count(2)
                groups.first.get_by_role("button", name="Select all").click()
                button(wanted).click()
                expect(groups).to_have_count(1)
        page.get_by_role("link", name="Watch it work").click()
        for label in ("open", "shut"):
            expect(page.locator(".region .label")).to_have_text(label)

        camera.stop()
        camera = stack.enter_context(closing(rig.RtspCamera(clips[1], tmp_path / "later", port=camera.port)))
        expect(page.locator(".state")).to_have_text("No picture")
        camera.start("128x96")
        expect(page.locator(".state")).to_have_text("Live")
        page.locator(".region").click()
        button("Wrong, this is…").click()
        page.get_by_label("New class").fill("<i>van")
        button("Add").click()
        expect(page.locator(".verdict")).to_have_text("<i>van")

        page.get_by_role("link", name="Train").click()
        page.get_by_label("Rename or delete a class").select_option("shut")
        page.get_by_label("New name").fill("closed")
        button("Rename").click()
        expect(page.locator(".bars")).to_contain_text("closed")

        page.get_by_role("link", name="Set up").click()
        page.get_by_label("Broker", exact=True).fill(broker.url)
        button("Connect").click()
        expect(page.get_by_role("region", name="Home Assistant").locator(".state")).to_have_text("Connected")

        def discovered():
            messages = dict(listener.messages)
            for config in (json.loads(x) for topic, x in messages.items() if topic.startswith("homeassistant/")):
                sensor = next(x for x in config["components"].values() if x["name"] == "gate")
                state = json.loads(messages.get(sensor["state_topic"], "{}"))
                online = {messages.get(x["topic"]) for x in config["availability"]} == {"online"}
                return online and (config["device"]["name"], sensor["options"], state.get("label"))

        expected = "<b>yard", ["open", "closed", "<i>van"], "<i>van"
        run.until(lambda: discovered() == expected)
        assert "zq9" not in (folder / "site.toml").read_text() + json.dumps(run.api("site")) + "".join(run.log)
        assert (folder / "site.secrets.toml").stat().st_mode & 0o077 == 0

        run.end(signal.SIGKILL)
        wait_for(lambda: not discovered())
        listener.messages.clear()
        run = stack.enter_context(rig.Started("--backbone", backbone))
        page.goto(f"http://127.0.0.1:{run.port}/")
        expect(page.locator(".region .label")).to_have_text("<i>van")
        run.until(lambda: discovered() == expected)
        assert page.locator("b:text('yard'), i:text('van')").count() == 0 and run.end() == 0
