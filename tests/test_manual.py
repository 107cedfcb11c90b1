"""The manual's recipes, and the pages that the code names."""

import re

from helpers import ROOT

from edgeunidg.runtime.groups import plan_watching
from edgeunidg.runtime.site_file import parse_site


def test_the_car_park_and_the_meter_are_sites_that_learn_from_nothing(tmp_path):
    recipes = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/values.md").read_text(), re.DOTALL)
    sites = [parse_site(text, tmp_path / "site.toml") for text in recipes]
    assert [name for site in sites for x in site.cameras.values() for name in x.values] == ["free-bays", "water"]
    for site in sites:
        ((plan,),) = plan_watching(site).values()
        assert plan.from_nothing


def test_every_page_that_the_code_names_exists():
    files = [path for name in ("edgeunidg", "streams", "exporters", "bench") for path in (ROOT / name).rglob("*.py")]
    pages = {page for path in files for page in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert pages and not [page for page in pages if not (ROOT / page).exists()]
