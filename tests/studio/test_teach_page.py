"""Teaching in a browser: by keys on a desktop, and by touch on a phone."""

import io
import json
import re
import signal
import time

import numpy as np
from helpers import wait_for
from PIL import Image
from playwright.sync_api import expect
from yard import SHADES, button

from edgeunidg.history.queries import changes

COUNT = "[cameras.yard.values.taken]\ncount = 'shut'\n"


class Teaching:
    """What the tests read behind the page's back."""

    def __init__(self, site):
        self.site = site
        self.model = site.run.until(lambda: [x for x in site.run.api("site")["models"] if x["running"]])[0]["id"]

    def ask(self, route, **fields):
        return self.site.run.api(route, model=self.model, **fields)

    def shade(self, id):
        content = self.site.run.get(f"/api/picture?model={self.model}&id={id}")[1]
        colour = np.asarray(Image.open(io.BytesIO(content))).mean((0, 1))
        return min(SHADES, key=lambda name: abs(2 / 3 * np.array(SHADES[name]) + 37 - colour).sum())

    def shades(self, tiles):
        return list(map(self.shade, tiles.evaluate_all("tiles => tiles.map(tile => tile.dataset.id)")))

    def waiting(self):
        return [self.shade(x["id"]) for group in self.ask("pictures")["groups"] for x in group["pictures"]]

    def counted(self):
        (value,) = self.site.run.api("site")["cameras"][0]["values"]
        return value["record"] and (value["count"], value["record"]["state"])

    def entity(self):
        """Home Assistant's for the first bay: its id, its options and its state."""
        messages = dict(self.site.listener.messages)
        for config in (json.loads(x) for topic, x in messages.items() if topic.startswith("homeassistant/")):
            sensor = next(x for x in config["components"].values() if x.get("name") == "bay-1")
            state = json.loads(messages.get(sensor["state_topic"], "{}"))
            return sensor["unique_id"], sensor["options"], state.get("label")


def group(page, name):
    return page.get_by_role("region", name=name, exact=True)


def told(page, text):
    expect(page.locator(".toast")).to_contain_text(text)


def now(page, *labels):
    expect(page.locator(".glimpse .chip")).to_have_text(list(labels))


def badge_counts_all(page):
    texts = page.locator("nav .badge, .waiting > *").all_inner_texts()
    badge, shown, new = (int(re.sub(r"\D", "", text) or 0) for text in texts)
    return badge == shown + new


def name_and_label_by_keys(page, site, teaching):
    expect(page.locator(".next")).to_contain_text("Name at least two classes")
    (field := page.get_by_label("New class")).fill("x" * 300)
    field.press("Enter")
    expect(page.locator(".classes").get_by_role("alert")).to_contain_text("Give a short name")
    for name in ("open", "shut"):
        field.fill(name), field.press("Enter")
        told(page, f"{name} is a class")
    for shade in ("open", "shut"):
        site.show(shade, shade, shade)
        site.run.until(lambda shade=shade: teaching.waiting().count(shade) >= 3)
    page.locator(".waiting button").click()
    wait_for(lambda: teaching.shades(page.locator(".tile")).count("shut") >= 3)
    wait_for(lambda: badge_counts_all(page))
    assert all(len(set(teaching.shades(x.locator(".tile")))) == 1 for x in page.locator(".group").all())

    for key, shade in enumerate(("open", "shut"), 1):
        page.locator(".tile").first.focus()
        shades = teaching.shades(page.locator(".tile"))
        for own in shades:
            if own == shade:
                page.keyboard.press("Space")
            page.keyboard.press("ArrowRight")
        page.keyboard.press(str(key))
        told(page, f"Labelled {shades.count(shade)} pictures as {shade}")
    now(page, "shut", "shut", "shut")


def mend_a_wrong_label_by_keys(page, teaching):
    page.get_by_role("button", name="Examples").press("Enter")
    (first := group(page, "shut").locator(".tile").first).press("Space")
    id = first.get_attribute("data-id")
    page.keyboard.press("Delete")
    told(page, "Deleted 1 example")
    expect(page.locator(f"[data-id='{id}']")).to_have_count(0)
    expect(first).to_be_focused()
    page.keyboard.press("Control+z")
    page.locator(f"[data-id='{id}']").press("Space")
    page.keyboard.press("1")
    expect(suspect := group(page, "open").locator(".tile").first).to_have_text("Looks like shut")
    assert suspect.get_attribute("data-id") == id
    expect(page.locator(".next")).to_contain_text("may be mislabelled")
    suspect.press("Space"), page.keyboard.press("1")
    told(page, "Confirmed 1 example")
    expect(page.locator(f".suspect[data-id='{id}']")).to_have_count(0)
    page.locator(f"[data-id='{id}']").press("Space"), page.keyboard.press("2")
    told(page, "1 picture as shut")
    assert set(teaching.shades(group(page, "open").locator(".tile"))) == {"open"}


def answer_a_spot_check_by_touch(page, site, teaching):
    site.run.until(lambda: any(x["audit"] for x in teaching.ask("pictures")["groups"]))
    page.goto(site.url("label"))
    (tile := group(page, "Spot checks").locator(".tile").first).tap()
    button(page, teaching.shades(tile)[0]).tap()
    button(page, "Accuracy").tap()
    expect(group(page, "Live accuracy")).to_contain_text(re.compile("100% right on 1 spot check.* 21% and 100%"))
    expect(group(page, "What would raise it")).to_contain_text("Answer 29 more")


def opens_a_new_picture(page):
    """In a still scene, the picture that has just been taught stands for the next few frames."""
    page.locator(".glimpse").first.tap()
    dialog = page.get_by_role("dialog")
    expect(button(dialog, "shut")).to_be_enabled()
    if is_taught := "It is labelled" in dialog.inner_text():
        button(dialog, "Cancel").tap()
        expect(dialog).to_have_count(0)
    return not is_taught


def correct_a_correction_by_touch(page, site):
    site.show("van", "shut", "open")
    expect(page.locator(".glimpse .chip").last).to_have_text("open")
    page.locator(".glimpse").first.tap()
    button(page.get_by_role("dialog"), "shut").tap()
    now(page, "shut", "shut", "open")
    wait_for(lambda: opens_a_new_picture(page))
    expect(page.get_by_label("to 1 earlier example of the same scene")).to_be_checked()
    page.get_by_role("dialog").get_by_label("New class").fill("<i>van")
    button(page.get_by_role("dialog"), "Add").tap()
    now(page, "<i>van", "shut", "open")
    page.get_by_role("button", name="Examples").tap()
    expect(vans := group(page, "<i>van").locator(".tile")).to_have_count(2)
    vans.first.tap(), button(page, "Delete").tap()
    told(page, "Deleted 1 example")


def test_teaching_is_one_flow_and_a_class_keeps_its_identity(site, desktop, phone):
    site.write(bays=3, classes=(), more=COUNT)
    site.show("open", "open", "open")
    site.start()
    teaching, began = Teaching(site), time.time()
    desktop.goto(site.url("label"))
    name_and_label_by_keys(desktop, site, teaching)
    mend_a_wrong_label_by_keys(desktop, teaching)
    desktop.goto("about:blank")  # an open page costs time
    answer_a_spot_check_by_touch(phone, site, teaching)
    correct_a_correction_by_touch(phone, site)
    expect(phone.locator(".summary")).to_contain_text("100% (21% to 100%)")

    entity, examples = teaching.entity()[0], group(phone, "shut").locator(".tile").count()
    desktop.goto(site.url("label?tab=examples"))
    button(desktop, "Edit shut").press("Enter")
    expect(field := desktop.get_by_label("New name")).to_be_focused()
    expect(button(desktop, "Delete class")).to_be_disabled()
    field.fill("OPEN"), field.press("Enter")
    expect(field).to_have_accessible_description(re.compile("There is a class 'open' already"))
    field.fill("closed"), field.press("Enter")
    now(desktop, "<i>van", "closed", "open")
    assert (
        "needs the class 'closed'" in site.run.api("delete-class", 400, model=teaching.model, label="closed")["error"]
    )
    desktop.close()

    button(phone, "Edit <i>van").tap()
    phone.get_by_label("Merge into").select_option("closed")
    expect(phone.get_by_role("dialog")).to_contain_text("<i>van will go. Its 1 example will join closed.")
    button(phone, "Merge").tap()
    site.run.until(lambda: teaching.counted() == ("closed", 2))

    site.stop(signal.SIGKILL)
    expect(phone.locator(".now")).to_have_text("No connection")
    site.listener.messages.clear()
    site.start()
    now(phone, "closed", "closed", "open")
    button(phone, "Restore <i>van").tap()
    now(phone, "<i>van", "closed", "open")
    expect(group(phone, "closed").locator(".tile")).to_have_count(examples)
    expect(phone.locator(".summary")).to_contain_text("100% (21% to 100%)")
    site.run.until(lambda: teaching.entity() == (entity, ["open", "closed", "<i>van"], "<i>van"))
    site.run.until(lambda: teaching.counted() == ("closed", 1))

    button(phone, "Edit <i>van").tap()
    expect(phone.get_by_role("dialog")).to_contain_text("Its 1 example will go too")
    button(phone, "Delete class").tap()
    expect(phone.locator(".now")).not_to_contain_text("van")
    button(phone.locator(".toast"), "Undo").tap()
    now(phone, "<i>van", "closed", "open")
    assert phone.evaluate("document.documentElement.scrollWidth") == phone.viewport_size["width"]

    button(phone, "Accuracy").tap()
    phone.get_by_text("Retrain the network").tap()
    button(phone, "Retrain").tap(), button(phone, "Cancel").tap()
    expect(phone.locator(".retraining")).to_contain_text("was cancelled, and has changed nothing")
    assert site.stop() == 0
    past = {state for _, state in changes(site.folder / "state", "yard", "bay-2", began, time.time())}
    assert "closed" in past and "shut" not in past
