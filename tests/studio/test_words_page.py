"""Classes in words, on the page and with the real teacher."""

import psutil
from helpers import wait_for
from playwright.sync_api import expect
from yard import button

from edgeunidg.runtime.site_file import read_site


def runs_the_teacher(pid):
    """A process may end while it is looked at, which `process_iter` allows for."""
    family = {x.pid for x in psutil.Process(pid).children(recursive=True)}
    commands = (x.info["cmdline"] or [] for x in psutil.process_iter(["cmdline"]) if x.pid in family)
    return any("siglip:scores" in " ".join(command) for command in commands)


def test_two_descriptions_make_a_sensor(siglip, site, desktop):
    shades, page = ["open", "shut"] * 6, desktop
    site.write(bays=len(shades))
    site.show(*shades)
    site.start(max_error=0.01)
    page.goto(site.url("setup"))
    button(page, "bay-1").click()
    page.get_by_text("Describe the classes").click()
    page.get_by_label("What open looks like").fill("green <b>tiles")
    button(page, "Save regions").click()
    expect(page.get_by_role("alert")).to_contain_text("at least two")
    page.get_by_label("What shut looks like").fill("red tiles")
    button(page, "Save regions").click()
    expect(page.locator(".unsaved-bar")).to_have_count(0)
    for region in read_site(site.file).all_cameras()["yard"].all_regions().values():
        assert region.described == {"open": "green <b>tiles", "shut": "red tiles"}

    def labels():
        return [(x["prediction"] or {}).get("label") for x in site.run.api("site")["cameras"][0]["regions"]]

    wait_for(lambda: labels() == shades, 240)
    page.goto(site.url("watch"))
    expect(page.locator(".region .label")).to_have_text([f"{shade}?" for shade in shades])
    page.get_by_role("link", name="Check a few of its guesses").click()
    page.get_by_role("button", name="Examples (").click()
    expect(page.get_by_text("from the teacher model")).to_have_count(2)
    wait_for(lambda: not runs_the_teacher(site.run.pid), 120)
