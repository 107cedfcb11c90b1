"""Backing up and restoring, from the command line."""

import errno
import io
import json
import os
import shutil
import stat
import zipfile
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from edgeunidg.errors import UserError
from edgeunidg.history.format import Series, Span
from edgeunidg.history.queries import read
from edgeunidg.history.store import Store
from edgeunidg.runtime.site_file import read_site
from edgeunidg.secret import Secret, revealed
from edgeunidg.state.folder import StateFolder
from edgeunidg.studio.backup.restoring import restore

FIXTURES = Path(__file__).parents[1] / "fixtures"
V1, MANIFEST, SITE = FIXTURES / "backup-v1.zip", "edgeunidg-backup.json", Path("site.toml")
SECRETIVE = """\
# The gate's camera is on the left.
serve = "0.0.0.0:8080"
TOKEN = "zq1"
mqtt = 'box:zq2@broker'
# source = "rtsp://admin:zq3@old"
[cameras.gate]
source = "rtsp://admin:z#q4@gate/live" # z#q4 is on its label
classes = ["#1 @ home", "key"]
[cameras.door]
source = "http://door/cam?channel=1&user=a&pwd=zq5"
[cameras.shed]
source = "rtsp://admin@shed/live"
camera_password = 'zq6'
[cameras.pipe]
source = "rtspsrc location=rtsp://pipe user-pw=zq7 ! decodebin"
[cameras.keyed]
source = "rtsp://nvr:7447/zq1Pr7RCmueGTKMP"
[cameras.apart]
[cameras.usb]
source = "v4l2src device=/dev/video0 ! jpegdec"
"""


@pytest.fixture
def box(tmp_path, monkeypatch):
    """Changes to a folder of this name."""

    def enter(name):
        (tmp_path / name).mkdir(exist_ok=True)
        monkeypatch.chdir(tmp_path / name)
        return tmp_path / name

    return enter


def tree(folder):
    return {
        str(x.relative_to(folder)): x.is_file() and (x.read_bytes(), x.stat().st_mtime_ns) for x in folder.rglob("*")
    }


def changed(members, listed=True, compression=zipfile.ZIP_STORED, **manifest):
    """The fixture with other members. One that is None is taken out."""
    with zipfile.ZipFile(V1) as old, zipfile.ZipFile(content := io.BytesIO(), "w", compression) as new:
        fields = json.loads(old.read(MANIFEST)) | manifest
        fields["files"] |= {getattr(name, "filename", name): 0 for name in members if listed and name != MANIFEST}
        for name, data in ({x: old.read(x) for x in old.namelist()} | {MANIFEST: json.dumps(fields)} | members).items():
            if data is not None:
                new.writestr(name, data)
    return content


def test_a_site_moves_whole_with_what_lies_outside_its_folder(cli, box, tmp_path):
    first, state, model = box("first"), tmp_path / "disk/kept", tmp_path / "shelf/digits.safetensors"
    shutil.copytree(FIXTURES / "site-v1/state", state)
    model.parent.mkdir(), shutil.copy(FIXTURES / "model-v1.safetensors", model)
    text = (FIXTURES / "site-v1/site.toml").read_text().replace("models/yard/digit.safetensors", str(model))
    SITE.write_text(text)
    cli("backup", "--out", "../b.zip", "--state", state)
    assert [path.name for path in first.iterdir()] == ["site.toml"]

    second = box("second")
    assert "replaced" not in cli("restore", "../b.zip").err
    copied = read_site(SITE).cameras["yard"].regions["digit"].model
    assert copied.parts[0] == "models" and copied.parts[2:] == model.parts[-2:]
    assert copied.read_bytes() == model.read_bytes() and tree(second / "state") == tree(state)
    assert SITE.read_text() == text.replace(str(model), str(copied))

    (second / "state/newer").write_text("mine"), (second / "models/unused.safetensors").write_text("mine")
    before = tree(second / "state")
    folder = StateFolder("state/cameras/yard/gate")
    folder.lock()
    assert "is in use" in cli("restore", "../b.zip", status=2).err and tree(second / "state") == before
    folder.unlock()
    SITE.write_text("broken by hand")
    assert "before-restore-1" in cli("restore", "../b.zip").err
    assert tree(second / "state") == tree(state) and tree(second / "before-restore-1/state") == before
    assert Path("before-restore-1/site.toml").read_text() == "broken by hand"
    assert Path("models/unused.safetensors").exists()


def test_secrets_are_left_out_unless_asked_for(cli, box):
    box("first")
    SITE.write_text(SECRETIVE)
    Path("site.secrets.toml").write_text("mqtt-password = 'zq8'\n[cameras.apart]\nsource = 'rtsps://apart/zq9'\n")
    whole = read_site(SITE)
    cli("backup", "--out", "../all.zip", "--secrets")
    assert "cameras.shed.camera-password" in cli("backup", "--out", "../plain.zip").err
    assert not [n for n in range(1, 10) if any(b"%s%d" % (x, n) in members("../plain.zip") for x in (b"zq", b"z#q"))]

    assert "again" not in cli("restore", "../plain.zip").err  # the box keeps its own
    assert read_site(SITE).model_dump() == whole.model_dump() and "on the left" in SITE.read_text()
    SITE.write_text(SITE.read_text().replace("@shed", "@other"))
    assert "again for cameras.shed.camera-password." in cli("restore", "../plain.zip").err
    assert read_site(SITE).cameras["shed"].camera_password is None

    box("second")
    assert "mqtt-password, token." in cli("restore", "../plain.zip").err
    cameras = read_site(SITE).cameras
    assert revealed(cameras["gate"].source) == "rtsp://admin@gate/live" and cameras["gate"].classes == (
        "#1 @ home",
        "key",
    )
    assert cameras["usb"].source == whole.cameras["usb"].source
    cli("restore", "../all.zip")
    assert read_site(SITE) == whole
    assert {stat.S_IMODE(Path(x).stat().st_mode) for x in (SITE, "site.secrets.toml", "../all.zip")} == {0o600}

    box("third")
    SITE.write_text("serve = 9000\ntoken = 'its own'\nstate = '../disk'\n")
    cli("restore", V1)
    assert (read_site(SITE).serve, read_site(SITE).token, read_site(SITE).state) == (
        "9000",
        Secret("its own"),
        Path("../disk"),
    )
    assert Path("../disk/history.sqlite").exists() and not Path("state").exists()


def members(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(archive.read(name) for name in archive.namelist() if name != MANIFEST)


def test_it_is_of_one_moment_while_examples_move_and_history_is_written(cli, box):
    box("first")
    SITE.write_text("")
    (examples := Path("state/examples").absolute()).joinpath("a").mkdir(parents=True), (examples / "b").mkdir()
    names = [f"{n}.png" for n in range(15)]
    for name in names:
        (examples / "a" / name).write_text(name)

    def linking(source, target, link=os.link):
        if target.parent.name == "a" and len(list(target.parent.iterdir())) == 5:
            for path in list(examples.glob("a/*")):  # the class is renamed in the middle of the copy
                path.rename(examples / "b" / path.name)
        link(source, target)

    with closing(Store(Path("state"), 400)) as store, pytest.MonkeyPatch.context() as patch:
        store.write({Series("yard", "gate"): [Span(1, 2, "open")]})  # this is only in SQLite's log so far
        patch.setattr(os, "link", linking)
        cli("backup", "--out", "../b.zip")
    box("second")
    cli("restore", "../b.zip")
    assert sorted(Path().glob("state/examples/*/*")) == sorted(Path("state/examples/b", name) for name in names)
    with read(Path("state")) as history:
        assert history.extent(history.series) == (1, 2)


def test_the_first_format_is_restored(cli, box):
    box("first")
    assert "cameras.yard.camera-password" in cli("restore", V1).err
    assert read_site(SITE).cameras["yard"].regions["gate"].classes == ("open", "shut")
    shown = cli("state", "show", "state").err
    assert "open (1), shut (2)" in shown and "History: from" in shown


def test_a_bad_archive_is_refused_and_changes_nothing(cli, box, tmp_path):
    box("first")
    cli("restore", V1)
    before, whole = tree(tmp_path), V1.read_bytes()
    link = zipfile.ZipInfo("state/link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    for content, cause in [
        (io.BytesIO(), "damaged"),
        (io.BytesIO(whole[:-30]), "damaged"),
        (io.BytesIO(whole.replace(b"\x89PNG", b"\x89png")), "CRC"),
        (changed({MANIFEST: None}), "did not make it"),
        (changed({MANIFEST: "[]"}), "damaged"),
        (changed({}, format_version=2), "Upgrade"),
        (changed({"state/history.sqlite": None}), "not those that it lists"),
        (changed({"state/more": ""}, listed=False), "not those that it lists"),
        *[(changed({name: ""}), "outside") for name in ("../x", "state/../../x", f"{tmp_path}/x", "x.py", ".venv/x")],
        (changed({"models/other.safetensors": ""}), "none of its models"),
        (changed({link: "../.."}), "is a link"),
        (changed({"state/zeros": bytes(30_000_000)}, compression=zipfile.ZIP_DEFLATED), "far more"),
        (changed({"site.toml": "colour = 1"}), "its site.toml: 'colour' is no option"),
        (changed({"site.toml": "[cameras.a]\nstate = '../x'"}), "outside"),
        (changed({"site.toml": "source = 'fakesrc ! fakesink'"}), "the page may not"),
        (changed({"site.secrets.toml": "out = '../x.csv'"}), "the page may not"),
    ]:
        with pytest.raises(UserError, match=cause):
            restore(content, SITE, Path("state"), nullcontext)
        assert tree(tmp_path) == before


@pytest.mark.parametrize("between_disks", [False, True])
def test_a_restore_that_fails_half_way_is_undone(cli, box, monkeypatch, between_disks):
    folder = box("first")
    cli("restore", V1)
    Path("state/newer").write_text("mine")
    before, rename = tree(folder), Path.rename

    def failing(source, target):
        last = target == folder / SITE
        if last or between_disks:
            code = errno.ENOSPC if last else errno.EXDEV
            raise OSError(code, os.strerror(code))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    assert "No space left" in cli("restore", V1, status=2).err and tree(folder) == before
