"""Several cameras and regions in one process."""

import csv
import json
import re
import shutil
from contextlib import ExitStack, closing
from copy import deepcopy

import numpy as np
import pytest
import rig
from helpers import ROOT, labelled, read_video, records, wait_for, write_video
from prometheus_client.parser import text_string_to_metric_families

import edgeunidg
from edgeunidg.backends.torch_backend import TorchBackend
from edgeunidg.state.folder import StateFolder
from edgeunidg.streams.sources.video import Video

LEFT, RIGHT = "0,0,0.5,1", "0.5,0,0.5,1"
STARTS = {"left": 600, "right": 900}
LENGTH = 300
YARD = f"[cameras.yard.regions.left]\ncrop = '{LEFT}'\n[cameras.yard.regions.right]\ncrop = '{RIGHT}'\n"


@pytest.fixture(scope="module")
def files(scene, tmp_path_factory):
    """Two parts of the scene's video side by side, with their labels, and a model whose classes are letters."""
    folder, frames = tmp_path_factory.mktemp("site"), read_video(scene.video)
    write_video(folder / "pair.avi", np.concatenate([frames[x : x + LENGTH] for x in STARTS.values()], axis=2))
    rows = (f"{i},{name},{scene.truth[start + i]}\n" for i in range(LENGTH) for name, start in STARTS.items())
    (folder / "pair.csv").write_text("frame,region,label\n" + "".join(rows))
    letters = deepcopy(scene.model)
    letters.classes = tuple("abcdefghij")
    edgeunidg.save_model(letters, folder / "letters.safetensors")
    shutil.copy(scene.model_file, folder / "digits.safetensors")
    return folder


@pytest.fixture
def site(cli, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path, dirs_exist_ok=True))

    def run(text, *options, status=0):
        defaults = "source = 'pair.avi'\nmodel = 'digits.safetensors'\ndevice = 'cpu'\nout = '-'\n"
        (tmp_path / "site.toml").write_text(defaults + text)
        return cli("stream", "--config", "site.toml", *options, status=status)

    return run


def of(found, region, camera="yard"):
    return [
        record for record in found if "label" in record and (record["camera"], record["region"]) == (camera, region)
    ]


def test_a_camera_is_decoded_once_and_its_regions_are_batched(site, monkeypatch):
    decoded, batches, decode, step = [], [], Video._next, TorchBackend.step
    monkeypatch.setattr(Video, "_next", lambda self, index, *x: decoded.append(index) or decode(self, index, *x))
    monkeypatch.setattr(TorchBackend, "step", lambda self, x, *y: batches.append((self, len(x))) or step(self, x, *y))
    site(YARD, "--max-frames", 48, "--method", "none")
    assert len(decoded) == len(set(decoded)) >= 48 and batches == [(batches[0][0], 32)] * 3


def test_a_region_is_smoothed_alone_and_may_have_its_own_model(site):
    text = f"{YARD}[cameras.yard.regions.gate]\ncrop = '{LEFT}'\nmodel = 'letters.safetensors'\nsmooth = false"
    found = labelled(site(text, "--method", "none").out)
    for name, model, options in [
        ("left", "digits", {"crop": LEFT}),
        ("right", "digits", {"crop": RIGHT}),
        ("gate", "letters", {"crop": LEFT, "smooth": False}),
    ]:
        alone = list(edgeunidg.stream("pair.avi", f"{model}.safetensors", method="none", device="cpu", **options))
        assert [(r["frame"], r["label"]) for r in of(found, name)] == [(p.frame.index, p.label) for p in alone]
        assert [r["confidence"] for r in of(found, name)] == pytest.approx([p.confidence for p in alone], abs=1e-3)


def test_a_site_scores_itself_and_gives_the_labels_of_predict_batch(site, scene):
    output = site(f"labels = 'pair.csv'\n{YARD}")
    found = labelled(output.out)
    ours, frozen = (
        np.mean([r[key] == scene.truth[STARTS[r["region"]] + r["frame"]] for r in found])
        for key in ("label", "frozen_label")
    )
    assert f"Accuracy: {ours:.1%}, frozen model {frozen:.1%}" in output.err and "600 labelled crops" in output.err
    assert ours > frozen + 0.03
    with edgeunidg.Predictor(scene.model, device="cpu") as predictor:
        batches = [predictor.predict_batch(np.hsplit(frame, 2)) for frame in read_video("pair.avi")]
    assert [p.label for batch in batches for p in batch] == [record["label"] for record in found]


def test_a_still_scene_of_several_regions_teaches_nothing(site, tmp_path):
    write_video(tmp_path / "pair.avi", read_video("pair.avi")[:1] * 300)
    assert "Adaptation steps: none" in site(YARD, "--learn-batch", 8).err


def test_outputs_and_state_tell_cameras_and_regions_apart(site, cli, tmp_path):
    text = f"state = 'state'\nvideo = 'v.avi'\n{YARD}"
    text += f"[cameras.'Tür 1']\nmax-frames = 7\nchanges-only = true\ncrop = '{LEFT}'"
    site(text, "--out", "r.csv", "--max-frames", 200)
    rows = [row for row in csv.DictReader((tmp_path / "r.csv").read_text("utf-8").splitlines()) if row["label"]]
    assert len(of(rows, "left")) == len(of(rows, "right")) == 200 and 0 < len(of(rows, "", "Tür 1")) < 7
    assert {row["status"] for row in of(rows, "", "Tür 1")} <= {"ok", "unsure"}
    yard, door = read_video("v-yard.avi"), read_video("v-Tür 1.avi")
    assert (len(yard), len(door)) == (200, 7) and yard[0].shape[1] > 1.5 * yard[0].shape[0]
    middle = yard[0][yard[0].shape[0] // 2].astype(int)
    assert np.ptp(middle[len(middle) // 2 - 3 : len(middle) // 2 + 3], axis=1).max() > 80, "a box's coloured edge"
    saved = StateFolder("state/cameras/yard/digits").newest()
    assert saved.crops == {"left": LEFT, "right": RIGHT} and StateFolder("state/cameras/Tür 1/digits").newest()
    moved = site(text.replace(RIGHT, "0.6,0,0.4,1"), "--max-frames", 1).err
    assert f"after {saved.tensors['adapter.steps']} steps" in moved and f"{RIGHT} for right, which is now 0.6" in moved
    assert "No camera or model of this run uses" in site(f"state = 'state'\n{YARD}", "--max-frames", 1).err
    cli("state", "freeze", "state")
    assert cli("state", "show", "state").err.count("Frozen: yes") == 2
    export = ["export", "--model", "digits.safetensors", "--out", "onnx", "--state"]
    assert "one predictor's folder" in cli(*export, "state", status=2).err


def test_labels_for_no_region_are_counted(site, tmp_path):
    (tmp_path / "l.csv").write_text("Region;Frame;Label\r\nLeft ;0;3\r\nlfet;1;3\r\n")
    report = site(YARD, "--labels", "l.csv", "--max-frames", 2).err
    assert "1 label(s) are for no region of this site, such as 'lfet'" in report and "on 1 labelled" in report
    (tmp_path / "l.csv").write_text("frame,label\n0,3\n")
    assert "Give it a `region` column" in site(YARD, "--labels", "l.csv", status=2).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[cameras.a]\nsorce = 'x'", "'cameras.a.sorce' is no option. Did you mean 'source'"),
        ("[cameras.a]\nserve = 80", "Move it up"),
        ("[cameras.a.regions.b]\ncrop = '1,2'", "'cameras.a.regions.b.crop': The crop is"),
        ("[cameras.a.regions.b]\ncrop = '0,0,9000,9'", "The crop of a/b reaches outside the frame"),
        ("[[cameras]]\nsource = 'x'", "[cameras.NAME]"),
        ("[cameras.'../a']", "cannot be a name"),
        ("[cameras.a.regions.'b/#']", "cannot be a name"),
        ("[cameras.a]\n[cameras.A]", "only in case"),
        (
            "[cameras.a.regions.b]\n[cameras.a.regions.c]\nlr = 1",
            "share a model, and so a predictor, but differ in 'lr'",
        ),
        ("[cameras.a]\nstate = 's'\n[cameras.b]\nstate = 's'", "Two predictors would save to s"),
        ("[cameras.a]\n[cameras.b]\nsource = 'gone.mp4'", "gone.mp4 does not exist"),
    ],
)
def test_a_mistake_is_named(site, text, message):
    output = site(text, status=2)
    assert message in output.err.splitlines()[-1] and not output.out


@pytest.mark.parametrize("repeated", [["--source", "a", "--source=b"], ["--crop", LEFT, "--crop", RIGHT]])
def test_a_repeated_source_or_crop_is_refused(site, repeated):
    assert "more than once" in site("", *repeated, status=2).err


def test_a_flag_that_a_table_overrules_says_so(site):
    assert "--crop does not apply to yard/left and 1 more" in site(YARD, "--crop", LEFT, "--max-frames", 1).err


def test_the_manual_s_site_file_runs(site, tmp_path, cli):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/sites.md").read_text(), re.DOTALL)[1]
    write_video(tmp_path / "large.avi", [np.zeros((720, 1280, 3), np.uint8)] * 2)
    for name in re.findall(r"\w+\.safetensors", text):
        shutil.copy("digits.safetensors", name)
    (tmp_path / "site.toml").write_text(re.sub(r'source = ".*"', "source = 'large.avi'", text))
    found = labelled(cli("stream", "--config", "site.toml", "--out", "-", "--serve", 0).out)
    assert len({(record["camera"], record["region"]) for record in found}) == text.count(".regions.") + 1


def test_two_rtsp_cameras_with_three_regions_and_one_is_killed(files, scene, page, tmp_path):
    with ExitStack() as stack:
        yard = stack.enter_context(closing(rig.RtspCamera(files / "pair.avi", tmp_path / "yard")))
        door = stack.enter_context(closing(rig.RtspCamera(scene.video, tmp_path / "door", password="other-zq9")))
        broker = stack.enter_context(closing(rig.Broker(tmp_path)))
        yard.start("128x48"), door.start(), broker.start()
        listener = stack.enter_context(closing(rig.Listener(broker)))
        (tmp_path / "site.toml").write_text(
            f"model = '{scene.model_file}'\nstate = '{tmp_path}/state'\nout = '-'\nserve = 0\nmax-frame-age = 2\n"
            f"mqtt = '{broker.url}'\nmqtt-topic = 'home'\n[cameras.yard]\nsource = '{yard.url}'\n{YARD}"
            f"[cameras.door]\nsource = 'rtsp://admin@127.0.0.1:{door.port}/live'\n"
            f"[cameras.door.regions.'<b>step']\ncrop = '0,0,1,1'\nmodel = '{files}/letters.safetensors'\n"
        )
        run = rig.Running("--config", tmp_path / "site.toml", EDGEUNIDG_CAMERA_PASSWORD_DOOR=door.password)
        stack.enter_context(run)
        places = [("left", "yard"), ("right", "yard"), ("<b>step", "door")]

        def go_on(*wanted):
            start = len(run.records)
            run.until(lambda: all(len(of(run.records[start:], *place)) >= 10 for place in wanted))
            return run.records[start:]

        def availability():
            return [listener.heard(f"home/{topic}availability")[-1:] for topic in ("", "yard/", "door/")]

        go_on(*places)
        run.until(lambda: availability() == [["online"]] * 3)
        page.goto(f"http://127.0.0.1:{run.port}/")
        wait_for(lambda: page.locator(".regions small").all_inner_texts() == [name for name, _ in places])
        assert page.locator(".box").count() == 3 and run.get("/healthz")[0] == 200

        seen = len(run.records)
        door.stop()
        run.until(lambda: availability() == [["online"], ["online"], ["offline"]])
        run.until(lambda: any(r.get("event") == "outage" for r in run.records[seen:]))  # these can lag behind MQTT
        assert not of(go_on(*places[:2]), *places[2])
        run.until(lambda: run.get("/healthz")[1].startswith(b"door: no frame"))
        assert [run.get(f"/healthz?camera={name}")[0] for name in ("yard", "door", "shed")] == [200, 503, 404]
        assert run.get("/frame.jpg?camera=yard&region=left")[1] != run.get("/frame.jpg?camera=yard")[1]
        page.wait_for_selector("#events li:has-text('door, outage')")
        door.start()
        go_on(*places)
        metrics = text_string_to_metric_families(run.get("/metrics")[1].decode())
        assert run.end() == 0
        wait_for(lambda: availability() == [["offline"]] * 3)

    started = max(run.records.index(of(run.records, *place)[0]) for place in places)
    events = [(r["camera"], r["event"]) for r in run.records[started:] if r.get("event") in ("outage", "reconnected")]
    assert events == [("door", "outage"), ("door", "reconnected")]
    counted = [s.labels for family in metrics for s in family.samples if s.name == "edgeunidg_predictions_total"]
    assert {(labels["region"], labels["camera"]) for labels in counted} == set(places)
    for region, camera in places:
        own = of(run.records, region, camera)
        assert [record["frame"] for record in own] == list(range(len(own)))
        assert all(record["label"].isalpha() == (camera == "door") for record in own)
        assert listener.heard(f"home/{camera}/{region}/label")[-1] == own[-1]["label"]
        assert json.loads(listener.heard(f"home/{camera}/{region}/record")[0])["region"] == region
    assert sorted(path.parent.name for path in tmp_path.glob("state/cameras/*/*/state-*")) == ["letters", "model"]
    assert "zq9" not in str([run.log, run.records, listener.messages])


def test_a_camera_that_fails_leaves_a_live_one_running(site, mjpeg):
    text = f"[cameras.a]\nsource = '{mjpeg.url}'\nmax-frames = 60\n[cameras.b]\ncrop = '0,0,9000,9'"
    found = records(site(text, "--method", "none", status=2).out)
    assert len(of(found, None, "a")) == 60 and [r["camera"] for r in found if r.get("event") == "failed"] == ["b"]
