"""What the page does to the site file."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgeunidg import UserError
from edgeunidg.config import SiteConfig, ValueConfig
from edgeunidg.fields import check_name
from edgeunidg.runtime.site_file import read_site
from edgeunidg.studio.editing import Drawn, Editor

BY_HAND = """\
# my site
state = "state"  # on the big disk

[cameras.yard]
source = "rtsp://127.0.0.1/a"
model = "m.safetensors"

# the left bay
[cameras.yard.regions.left]
crop = "10,10,50,50"  # measured

# the right bay
[cameras.yard.regions.right]
crop = "70,10,50,50"
min-confidence = 0.8
"""


@pytest.fixture
def editor(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = Path("site.toml")
    return Editor(path, lambda: read_site(path) if path.exists() else SiteConfig())


def kept(was, name=None, **fields):
    return Drawn(name=name or was, was=was, model="m.safetensors", **fields)


def test_only_what_changes_is_written(editor):
    editor.path.write_text(BY_HAND)
    editor.set_regions("yard", [kept("left"), kept("right")])
    assert editor.path.read_text() == BY_HAND
    editor.set_regions("yard", [kept("left", "right"), kept("right", "bay 2")])
    assert editor.path.read_text() == BY_HAND.replace("s.right]", 's."bay 2"]').replace("s.left]", "s.right]")
    editor.set_regions("yard", [kept("bay 2"), Drawn(name="right", crop="0,0,0.5,1", model="../../x", classes=["a"])])
    regions = read_site(editor.path).cameras["yard"].regions
    assert regions["right"].model == Path("models/yard/right.safetensors") and regions["bay 2"].min_confidence == 0.8
    assert '# the right bay\n[cameras.yard.regions."bay 2"]' in editor.path.read_text()
    editor.remove_camera("yard")
    assert not read_site(editor.path).cameras
    assert all(line in editor.path.read_text() for line in BY_HAND.splitlines() if line.startswith("#"))


def test_values_follow_their_regions(editor):
    def values():
        return {name: x.digits or x.regions for name, x in read_site(editor.path).cameras["yard"].values.items()}

    editor.path.write_text(BY_HAND + "\n[cameras.door]\nsource = '0'\n")
    editor.set_value("yard", "a meter", ValueConfig(digits=["right", "left"], rising=False, unit='"'), new=True)
    editor.set_value("yard", "free", ValueConfig(count="free", regions=["left", "right"]), new=True)
    editor.set_regions("yard", [kept("left", "right"), kept("right", "b"), Drawn(name="c", model="m.safetensors")])
    assert values() == {"a meter": ("b", "right"), "free": ("right", "b")}
    with pytest.raises(UserError, match="a meter needs the region b"):
        editor.set_regions("yard", [kept("right"), kept("c")])
    with pytest.raises(UserError, match="has the name of a region"):
        editor.set_regions("yard", [kept("right"), kept("b"), kept("c", "free")])
    with pytest.raises(UserError, match="already"):
        editor.set_value("yard", "free", ValueConfig(count="x"), new=True)
    editor.set_value("yard", "a meter", ValueConfig(digits=["c"], max_rate=4), ["c"], new=False)
    camera = read_site(editor.path).cameras["yard"]
    assert camera.values["a meter"] == ValueConfig(digits=["c"], max_rate=4) and len(camera.regions["c"].classes) == 10
    editor.remove_value("yard", "a meter")
    editor.set_regions("yard", [kept("b")])
    assert values() == {"free": ("b",)}
    editor.remove_camera("yard")
    assert list(read_site(editor.path).cameras) == ["door"]


def test_a_single_camera_at_the_top_keeps_its_form(editor):
    editor.path.write_text('source = "0"\nmodel = "m.safetensors"\n[regions.a]\ncrop = "0,0,1,1"\n')
    editor.set_regions("camera", [kept("a", "b"), Drawn(name="c", crop="0,0,0.5,0.5", model="m.safetensors")])
    assert list(read_site(editor.path).regions) == ["b", "c"]
    with pytest.raises(UserError, match="Move that"):
        editor.set_camera("other", "1", None, new=True)


@pytest.mark.parametrize(
    ("source", "password"),
    [
        ("rtsp://me:zq9#@@127.0.0.1/a", None),
        ("http://127.0.0.1/a?channel=1&u=me&p=zq9", None),
        ("rtsp://me@[::1]/", "zq9'\""),
    ],
)
def test_a_password_goes_into_the_private_file_and_never_to_another_host(editor, source, password):
    editor.set_camera("yard", source, password, new=True)
    editor.set_broker("me:zq9@127.0.0.1", None, teaching=False)
    editor.set_broker("mqtt://me:***@127.0.0.1", None, teaching=True)
    site = read_site(editor.path)
    assert (site.cameras["yard"].source, site.cameras["yard"].camera_password) == (source, password)
    assert site.mqtt == "mqtt://me:zq9@127.0.0.1" and site.remote_teaching and "zq9" not in editor.path.read_text()
    editor.set_camera("yard", "rtsp://me@127.0.0.2/a", None, new=False)
    editor.set_broker("", None, teaching=True)
    assert "zq9" not in Path("site.secrets.toml").read_text() and not read_site(editor.path).remote_teaching


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("videotestsrc ! filesink location=x.mp4", "pipeline"),
        ("rtsp://127.0.0.1/a ! fakesink", "pipeline"),
        ("file:///x.mp4", "no kind of camera"),
        ("site.toml", "neither a camera nor a video"),
        ("*.jpg", "neither a camera nor a video"),
        ("absent.mp4", "no file"),
    ],
)
def test_a_source_is_a_camera_or_a_video(editor, source, cause):
    with pytest.raises(UserError, match=cause):
        editor.set_camera("yard", source, None, new=True)
    assert not list(Path().iterdir())


def is_name(text):
    try:
        return check_name(text)
    except ValueError:
        return False


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(min_size=1, max_size=8).filter(is_name), st.text("\"'\\[]=#,é x", min_size=1).map(str.strip).filter(bool)
)
def test_any_name_comes_back_as_it_was(editor, name, label):
    editor.path.unlink(missing_ok=True)
    editor.set_camera(name, "0", None, new=True)
    editor.set_regions(name, [Drawn(name=name, crop="0,0,1,1", model="new", classes=[label])])
    region = read_site(editor.path).cameras[name].regions[name]
    assert region.classes == (label,) and region.model.parts == ("models", name, f"{name}.safetensors")
