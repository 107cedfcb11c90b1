import shutil
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright
from yard import Site

expect.set_options(timeout=60_000)
SIZES = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 780}, "has_touch": True, "is_mobile": True},
}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        options = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP *.test 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=options)


@pytest.fixture
def tab(browser):
    """Opens a page of one of the `SIZES`. A script error or a dialog fails the test."""
    trouble = []
    with ExitStack() as stack:

        def open(size):
            page = stack.enter_context(closing(browser.new_context(**SIZES[size], reduced_motion="reduce"))).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("dialog", lambda dialog: trouble.append(dialog) or dialog.dismiss())
            return page

        yield open
    assert not trouble


@pytest.fixture
def desktop(tab):
    return tab("desktop")


@pytest.fixture
def phone(tab):
    return tab("phone")


@pytest.fixture
def site(tmp_path, backbone, monkeypatch):
    """It has a camera and a broker, and waits for `start`."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.chdir(folder)
    with closing(Site(folder, backbone)) as site:
        yield site
