"""What an edit does to the site file. test_identity.py has what it does to a running site."""

import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from edgeunidg import UserError
from edgeunidg.config import SiteConfig, ValueConfig
from edgeunidg.errors import Conflict
from edgeunidg.runtime.groups import plan_watching
from edgeunidg.runtime.site_file import read_site
from edgeunidg.secret import revealed
from edgeunidg.streams.sinks.monitor import Monitor
from edgeunidg.studio.changes import Change
from edgeunidg.studio.editing import Editor
from edgeunidg.studio.model_view import ModelView
from edgeunidg.studio.running import Running

FILE = Path("site.toml")
BY_HAND = """\
# my site
state = "state"  # on the big disk

[cameras.yard]
source = "rtsp://127.0.0.1/a"
classes = ["free", "taken"]

# the left bay
[cameras.yard.regions.left]
crop = "10,10,50,50"  # measured

# the right bay
[cameras.yard.regions.right]
crop = "70,10,50,50"
# it flickers
Min_Confidence = 0.8

[cameras.door]
source = '0'
# the end
"""
NEW = {"crop": [0, 0, 0.5, 1], "model": "new:a"}


class Stopped:
    """A site whose cameras have not started."""

    def __init__(self):
        self.flags, self.editor = {}, Editor(FILE, self)

    def settle(self, written):
        return SiteConfig.of(self.flags).under(written)

    def catch_up(self, until=0):
        site = self.settle(read_site(FILE) if FILE.exists() else SiteConfig())
        plans = plan_watching(site)
        return Running(site, Monitor(), None, [ModelView(x, p, None, teachable=True) for x in plans for p in plans[x]])

    def __call__(self, *changes, preview=False):
        return self.editor.edit(TypeAdapter(list[Change]).validate_python(changes), preview=preview)


@pytest.fixture
def edit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FILE.write_text(BY_HAND)
    return Stopped()


def do(what, **fields):
    return {"do": what, **({} if what in ("add-camera", "set-broker") else {"camera": "yard"}), **fields}


def yard():
    return read_site(FILE).cameras["yard"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_what_changes_is_written_and_each_edit_can_be_undone(edit, newline):
    FILE.write_bytes(before := BY_HAND.replace("\n", newline).encode())
    FILE.chmod(0o600)
    first = edit(do("change-region", region="left", name="Bay 1", crop=[20, 10, 50, 50]))
    expected = BY_HAND.replace('"10,10,50,50"  # measured\n', '"20,10,50,50"  # measured\nname = "Bay 1"\n')
    assert FILE.read_bytes() == expected.replace("\n", newline).encode() and FILE.stat().st_mode & 0o777 == 0o600
    second = edit(do("delete-region", region="left"), do("add-region", name="Bay 1", like="right", crop="0,0,1,1"))
    assert second.ids == ["left", "bay-1"] and yard().regions["bay-1"].min_confidence == 0.8
    assert "# the right bay\n[cameras.yard.regions.right]" in FILE.read_text()
    third = edit(do("delete-camera"))
    assert list(read_site(FILE).cameras) == ["door"]
    assert re.findall("(?m)^#.*", FILE.read_text()) == re.findall("(?m)^#.*", BY_HAND)
    with pytest.raises(Conflict, match="changed since"):
        edit.editor.undo(first.undo)
    for done in (third, second, first):
        edit.editor.undo(done.undo)
    assert FILE.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        "source = '0'\n[regions.a]\n[regions.b]\n",
        "source = '0'\nregions = {a = {}, b = {crop = [0, 0, 1, 1]}}\n",
        "[Cameras.camera]\nsource = '0'\n[Cameras.camera.Regions]\na = {}\nb = {}\n",
        "source = '0'\n[cameras.camera.regions.a]\n[cameras.door]\n[cameras.camera.regions.b]\n",
        "[cameras.camera]\nsource = '0'\nregions.a.hold = 1\nregions.b.hold = 2\n",
    ],
)
def test_a_file_in_any_form_is_changed_rightly_or_not_at_all(edit, text):
    FILE.write_text(text)
    changes = (
        do("delete-region", region="a"),
        do("change-region", region="b", name="B"),
        do("add-region", name="c", **NEW),
    )
    try:
        edit(*(change | {"camera": "camera"} for change in changes))
    except UserError as error:
        assert "regions.a.hold" in text and "heading" in str(error) and FILE.read_text() == text
    else:
        regions = read_site(FILE).all_cameras()["camera"].all_regions()
        assert {id: x.name for id, x in regions.items()} == {"b": "B", "c": None}


def test_nobody_overwrites_another(edit):
    left, right = (region.revision() for region in yard().all_regions().values())
    done = edit(do("change-region", region="left", revision=left, name="First"))
    FILE.write_text(FILE.read_text() + "hold = 3\n")
    with pytest.raises(Conflict, match="First has been changed meanwhile"):
        edit(do("change-region", region="left", revision=left, name="Second"))
    with pytest.raises(Conflict, match="changed since"):
        edit.editor.undo(done.undo)
    edit(do("delete-region", region="right", revision=right))
    with pytest.raises(Conflict, match="deleted meanwhile"):
        edit(do("change-region", region="right", revision=right, name="Third"))
    assert yard().regions["left"].name == "First" and read_site(FILE).cameras["door"].hold == 3


def test_nothing_new_takes_over_a_past(edit):
    for folder in ("cellar/m", "yard/gate-2"):
        Path("state/cameras", folder).mkdir(parents=True)
    Path("state/ids.json").write_text('{"format_version": 1, "ids": [["shed", ""], ["yard", "gate"]]}')
    regions = (do("add-region", name=name, **NEW) for name in ("Gate", "LEFT", "???"))
    cameras = (do("add-camera", name=name, source="1") for name in ("Shed", "cellar"))
    done = edit(do("delete-region", region="left"), *regions, *cameras)
    assert done.ids == ["left", "gate-2", "left-2", "region", "shed-2", "cellar-2"]
    assert yard().regions["left-2"].model == Path("models/yard/gate-2-2.safetensors")


def test_a_group_keeps_its_folder_when_the_region_that_named_it_goes(edit):
    FILE.write_text(BY_HAND.replace("crop =", "classes = ['a', 'b']\nlr = 0.1\ncrop ="))
    (before,) = edit.catch_up().models
    edit(do("delete-region", region="left"), do("add-region", name="c", model=before.id))
    (after,) = edit.catch_up().models
    assert (after.id, after.plan.key, list(after.plan.regions)) == (before.id, before.plan.key, ["right", "c"])


def test_values_follow_their_regions(edit):
    edit(*(do("add-region", name=name, **NEW, classes=[]) for name in "cd"))
    meter = do("add-value", name="A meter", digits=["d", "c"], rising=False, unit='"')
    edit(meter, do("add-value", name="free", count="free", regions=["left", "right"]))
    assert len(yard().regions["c"].classes) == 10
    before = FILE.read_text()
    said = edit(do("delete-region", region="left"), preview=True)
    assert FILE.read_text() == before and said.undo is None
    assert said.effects[:2] == ["left will be deleted.", "The count free will go on over the regions that are left."]
    with pytest.raises(UserError, match="A meter needs d"):
        edit(do("delete-region", region="d"))
    changed = do("change-value", value="a-meter", digits=["c"], max_rate=4)
    edit(do("delete-region", region="d"), do("delete-region", region="left"), changed)
    assert yard().values == {
        "a-meter": ValueConfig(name="A meter", digits=["c"], max_rate=4),
        "free": ValueConfig(count="free", regions=["right"]),
    }


@pytest.mark.parametrize(
    ("change", "field", "cause"),
    [
        (do("add-camera", name="DOOR", source="1"), "name", "already"),
        (do("change-region", region="left", name="Right"), "name", "already"),
        (do("add-value", name="left", count="free"), "name", "already"),
        (do("add-region", name="c", model="../../x"), "model", "no such model"),
        (do("add-region", name="c", model="torn.safetensors"), "model", "torn.safetensors"),
        (do("add-value", name="v", digits=["left", "lost"]), "digits", "no region 'lost'"),
        (do("add-value", name="v", count="free", regions=["left", "left"]), "regions", "twice"),
        (do("add-value", name="v", count="free", unit="m", device_class="gas"), "device_class", "cannot be"),
        (do("set-broker", address="http://127.0.0.1"), "address", "no broker"),
        (do("set-broker", address="127.0.0.2"), "address", "overrules"),
        (do("change-camera", source="rtsp://me:***@127.0.0.1/a"), "password", "again"),
        (do("change-camera", source="videotestsrc ! filesink location=x.mp4"), "source", "pipeline"),
        (do("change-camera", source="rtsp://127.0.0.1/a ! fakesink"), "source", "pipeline"),
        (do("change-camera", source="file:///x.mp4"), "source", "no kind of camera"),
        (do("change-camera", source="site.toml"), "source", "neither a camera nor a video"),
        (do("change-camera", source="*.jpg"), "source", "neither a camera nor a video"),
        (do("change-camera", source="absent.mp4"), "source", "no file"),
    ],
)
def test_a_refusal_names_its_field_and_changes_nothing(edit, change, field, cause):
    edit.flags["mqtt"] = "127.0.0.1"
    Path("torn.safetensors").write_bytes(b"half")
    with pytest.raises(UserError, match=cause) as refusal:
        edit(do("change-region", region="right", crop="0,0,1,1"), change)
    assert refusal.value.field == f"changes.1.{field}"
    assert FILE.read_text() == BY_HAND and len(list(Path().iterdir())) == 2


@pytest.mark.parametrize(
    ("source", "password"),
    [
        ("rtsp://me:zq9#@@127.0.0.1/a", None),
        ("http://127.0.0.1/a?channel=1&u=me&p=zq9", None),
        ("rtsp://me@[::1]/", "zq9'\""),
    ],
)
def test_a_password_goes_into_the_private_file_and_never_to_another_host(edit, source, password):
    edit(do("change-camera", source=source, password=password), do("set-broker", address="me:zq9@127.0.0.1"))
    edit(do("set-broker", address="mqtt://me:***@127.0.0.1", teaching=True))
    edit.editor.undo(edit(do("delete-camera")).undo)
    site, secrets = read_site(FILE), Path("site.secrets.toml")
    assert (revealed(yard().source), revealed(yard().camera_password)) == (source, password or "")
    assert secrets.stat().st_mode & 0o077 == 0
    assert revealed(site.mqtt) == "mqtt://me:zq9@127.0.0.1" and site.remote_teaching and "zq9" not in FILE.read_text()
    edit(do("change-camera", source="rtsp://me@127.0.0.2/a"), do("set-broker", address="", teaching=True))
    assert "zq9" not in secrets.read_text() and not read_site(FILE).remote_teaching


def test_a_trusted_certificate_outlasts_a_new_password_but_not_a_new_host(edit):
    trust = do("change-camera", fingerprint="ab" * 32)
    edit(do("change-camera", source="rtsp://me@127.0.0.1/a"))
    with pytest.raises(UserError, match="Only an rtsps"):
        edit(trust)
    edit(do("change-camera", source="rtsps://me@127.0.0.1/a"))
    edit(trust)
    edit(do("change-camera", source="rtsps://you@127.0.0.1/b", password="zq9"))
    assert yard().camera_fingerprint == ":".join(["AB"] * 32) and yard().camera_fingerprint in FILE.read_text()
    edit(do("change-camera", source="rtsps://you@127.0.0.2/b"))
    assert yard().camera_fingerprint is None


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.characters(exclude_categories=["Cc", "Cs", "Zl", "Zp"]), max_size=80).map(str.strip).filter(bool),
    st.text("\"'\\[]=#,é x", min_size=1).map(str.strip).filter(bool),
)
def test_any_name_comes_back_as_it_was(edit, name, label):
    FILE.unlink()
    (camera,) = edit(do("add-camera", name=name, source="0")).ids
    (id,) = edit(do("add-region", name=name, **NEW, classes=[label]) | {"camera": camera}).ids
    region = read_site(FILE).cameras[camera].regions[id]
    assert (region.name or id, region.classes) == (name, (label,))
    assert region.model.parts == ("models", camera, f"{id}.safetensors")
