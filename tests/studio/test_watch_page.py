"""What the page shows is true, in a browser."""

from playwright.sync_api import expect


def test_nothing_old_looks_live(site, desktop, phone):
    site.write()
    site.start()
    for page in (desktop, phone):
        page.goto(site.url())
        expect(page.locator(".state")).to_have_text("Live")
    site.stop()
    expect(phone.get_by_role("alert")).to_contain_text("does not answer")
    site.start()
    expect(phone.get_by_role("alert")).to_have_count(0)
    expect(phone.locator(".state")).to_have_text("Live")
