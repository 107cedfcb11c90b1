"""The page's routes, on a running site."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import rig
from helpers import pictures, read_video, write_image

from edgeunidg.pictures.signature import near_copies
from edgeunidg.studio.conditions import Conditions
from edgeunidg.types import Example, Frame, Origin, Prediction


def test_a_site_is_changed_taught_and_guarded(scene, exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(scene.video, "clip.mp4"), shutil.copytree(exported, "onnx")
    (site := tmp_path / "site.toml").write_text("[cameras.gone]\nsource = 'absent.mp4'\n")
    with rig.Started() as run:

        def camera(index):
            return [*run.api("site")["cameras"], {}, {}][index]

        run.until(lambda: "does not exist" in camera(0)["trouble"])
        (tmp_path / (latin := os.fsdecode(b"\xe9.mp4"))).touch()
        assert run.api("files") == {"models": ["onnx"], "videos": ["clip.mp4", latin]}
        refusal = run.api("camera", 400, camera="../x", source="clip.mp4", new=True)
        assert refusal["field"] == "camera" and refusal["error"].startswith("'../x' cannot be a name")
        assert run.api("regions", 400, regions=[{"name": "a", "model": "", "crop": 3}])["field"] == "regions.0.crop"
        assert run.api("camera", 400, camera="a")["field"] == "source"
        assert run.api("pictures", 400, model="a", colour="red")["field"] == "colour"
        for body in (b"{", b"[]", b"\xff", b"[" * 100_000):
            assert run.post("/api/camera", body, **{"Content-Type": "application/json"})[0] == 400
        assert "in the query" in run.post("/api/remove-camera?camera=gone", {})[1]
        status, text = run.post("/api/camera", {"source": "x" * 200_000})
        assert status == 413 and "limit of 0.2 MB" in json.loads(text)["error"]
        run.api("camera", camera="door", source="clip.mp4", new=True)
        run.api("regions", camera="door", regions=[{"name": "step", "crop": [0, 0, 1, 1], "model": "onnx"}])
        run.until(lambda: any(region["prediction"] for region in camera(1).get("regions", ())))
        (model,), place = (x["id"] for x in run.api("site")["models"]), {"camera": "door", "region": "step"}

        for foreign in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "same-site"}, {"Host": "other.example"}):
            assert run.post("/api/remove-camera", {"camera": "door"}, **foreign)[0] == 403
        assert run.post("/api/remove-camera", {"camera": "door"}, **{"Content-Type": "text/plain"})[0] == 415
        assert run.get("/api/remove-camera?camera=door")[0] == 405 and run.get("/page/../routes.py")[0] == 404
        assert run.get(f"/api/picture?model={model}&id=../../site.toml")[0] == 400

        upload = f"/api/upload?model={model}&name=a.png&label=..%2Fred"
        assert "not an image" in run.post(upload, b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")[1]
        assert "not an image" in run.post(upload, bytes(300_000))[1]
        assert run.post(upload, bytes(25_000_001))[0] == 413
        (red,) = json.loads(run.post(upload, write_image(tmp_path / "a.png").read_bytes())[1])["undo"]
        undo = run.api("label", model=model, labels={red: None})["undo"]
        assert undo == {red: "../red"} and not run.api("pictures", model=model)["examples"]
        run.api("label", model=model, labels=undo)
        past = run.api("region", **place)["changes"][-1]["id"]
        run.api("label", model=model, labels={past: "6"})
        assert run.api("label", model=model, labels={past: "7"})["undo"] == {past: "6"}
        run.until(lambda: len(run.api("region", **place)["nearest"]) == 2)
        assert {x.parent.name for x in tmp_path.glob("state/cameras/door/onnx/examples/*/*")} == {"7", "%2E.%2Fred"}
        assert "Teach more" in run.api("train", 400, model=model)["error"]

        site.write_text(site.read_text() + "colour = 1\n")
        run.until(lambda: "is no option" in run.api("site")["trouble"])
        assert camera(1)["state"] == "live" and "is no option" in run.api("remove-camera", 400, camera="door")["error"]
        assert run.end() == 0


def test_plain_serve_changes_nothing_and_describes_itself(cli, mjpeg, exported, tmp_path):
    with rig.Running("--source", mjpeg.url, "--model", exported, "--serve", 0, "--state", tmp_path, "--ask") as run:
        model = run.api("site")["models"][0]["id"]
        for name in ("camera", "remove-camera", "regions", "mqtt", "files", "snapshot", "backup"):
            run.api(name, 403)
        for name, fields in {"label": {"labels": {}}, "train": {}, "version": {"version": 0}, "pictures": {}}.items():
            run.api(name, 403, model=model, **fields)
        assert run.post(f"/api/upload?model={model}&name=a&label=a", b"x")[0] == 403
        assert run.post("/api/restore", b"x")[0] == 403
        assert run.post("/api/snapshot", b"", **{"Content-Type": "application/json"})[0] == 403
        hosts = f"localhost:{run.port}", "other.example"
        assert [run.get("/api/site", Host=host)[0] for host in hosts] == [200, 403]
        assert "Cannot serve" in cli("start", "--serve", run.port, status=2).err

        paths = json.loads(run.get("/openapi.json")[1])["paths"]
        documented = re.findall(r"`(GET|POST) (/[\w/.-]+)", (Path(__file__).parents[2] / "docs/api.md").read_text())
        assert len(documented) > 15 and all(method.lower() in paths[path] for method, path in documented)
        assert run.get("/docs")[0] == run.get("/redoc")[0] == 404


def test_near_copies():
    rng, scenes = np.random.default_rng(0), pictures(3, 48).numpy() // 2 + 40
    images = [(scenes[n % 3] + n + rng.integers(0, 6, scenes[0].shape)).astype(np.uint8) for n in range(12)]
    assert np.array_equal(near_copies(images), np.equal.outer(*[np.arange(12) % 3] * 2))


@pytest.mark.parametrize(("light", "words"), [(1, "much as it was"), (0.3, "is much darker than")])
def test_conditions_in_plain_words(scene, light, words):
    conditions, image = Conditions(), read_video(scene.video)[5]
    for shown in [image] * 20 + [(image * light).astype(np.uint8)] * 20:
        conditions.note(Prediction(Frame(shown, 0, 0, ""), "a", 1, (), 0, frozen_label="b"))
    audit = Example("", "a", scene.video, Origin(0, predicted="a", audit=True, frozen="b"))
    assert words in conditions.light() and "answer 9 more" in conditions.adapting([audit])
    assert "is helping: of 10 spot checks it got 10 right, against 0" in conditions.adapting([audit] * 10)
