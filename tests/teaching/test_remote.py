"""Teaching a running stream over HTTP and MQTT."""

import http.client
import json
from contextlib import closing

import numpy as np
import pytest
import rig


@pytest.fixture
def covered(frames):
    """A camera with one corner covered, which stays the same however the fog changes."""
    pictures = np.array(frames[::5])
    pictures[:, :16, :16] = 55
    with closing(rig.MjpegCamera(pictures)) as camera:
        yield camera


def post(run, path, content, kind="application/json"):
    with closing(http.client.HTTPConnection("127.0.0.1", run.port, timeout=30)) as connection:
        connection.request("POST", path, json.dumps(content), {"Content-Type": kind})
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def test_it_is_off_until_it_is_turned_on(cli, mjpeg, exported, tmp_path):
    common = ["--source", mjpeg.url, "--model", exported, "--serve", 0]
    assert "--state" in cli("stream", *common, "--remote-teaching", status=2).err
    with rig.Running(*common, "--state", tmp_path, "--ask") as run:
        assert post(run, "/teach", {"label": "a"})[0] == run.get("/questions")[0] == 403
    assert not (tmp_path / "examples").exists()


def test_a_site_is_taught_over_http_and_mqtt(covered, exported, tmp_path):
    (tmp_path / "site.toml").write_text("[regions.all]\ncrop = '0,0,1,1'\n[regions.corner]\ncrop = '0,0,0.1,0.1'\n")
    with closing(rig.Broker(tmp_path)) as broker:
        broker.start()
        options = ["--config", tmp_path / "site.toml", "--state", tmp_path / "state", "--ask", "--remote-teaching"]
        outputs = ["--serve", 0, "--mqtt", broker.url, "--mqtt-topic", "a", "--out", "-", "--max-fps", 20]
        with closing(rig.Listener(broker)) as listener:
            rig.wait_for(lambda: listener.publish("a/camera/all/teach", "stale", retain=True))
            rig.wait_for(lambda: listener.heard("a/camera/all/teach"))
            with rig.Running("--source", covered.url, "--model", exported, *options, *outputs) as run:

                def replies(place):
                    return [json.loads(text) for text in listener.heard(f"a/camera/{place}/reply")]

                assert "retained" in run.until(lambda: replies("all"))[0]["error"]
                run.until(lambda: len(run.records) > 80 and listener.heard("a/camera/corner/label"))
                listener.publish("a/camera/corner/teach", "belt/../é\n")
                (reply,) = run.until(lambda: replies("corner"))
                assert (reply["label"], reply["region"], reply["who"]) == ("belt/../é", "corner", "mqtt")
                run.until(lambda: listener.heard("a/camera/corner/label")[-1] == "belt/../é")
                assert listener.heard("a/camera/corner/status") == ["blank", "ok"]

                assert post(run, "/teach", {"label": "x"}, "text/plain")[0] == 415
                for bad, cause in [
                    ({"label": "x"}, "several regions"),
                    ({"label": "x", "region": "other"}, "other"),
                    ({"label": "x", "region": "all", "frame": 10**9}, "not among"),
                    ({"label": "x", "id": "../x"}, "no example"),
                    ({"lable": "x"}, "Did you mean 'label'"),
                    ([], "JSON object"),
                ]:
                    status, answer = post(run, "/teach", bad)
                    assert status == 400 and cause in answer["error"]
                assert post(run, "/teach", {"label": 5, "region": "all", "frame": 3})[1]["frame"] == 3
                audit = next(x for x in json.loads(run.get("/questions")[1])["questions"] if x["audit"])
                assert run.get(f"/picture.png?id={audit['id']}")[1].startswith(b"\x89PNG")
                assert post(run, "/teach", {"id": audit["id"], "label": audit["predicted"]})[0] == 200
                assert json.loads(run.get("/status")[1])["accuracy"]["value"] == 1
                assert 'edgeunidg_audits{camera="camera"} 1.0' in run.get("/metrics")[1].decode()
                listener.publish("a/withdraw", reply["id"])
                run.until(lambda: len(json.loads(run.get("/examples")[1])["examples"]) == 2)
                assert "Teach more" in post(run, "/retrain", {})[1]["error"]
                assert post(run, "/rename-class", {"label": 5, "to": "five"})[1]["classes"][5] == "five"
                listener.publish("a/camera/all/add-class", "belt")
                assert run.until(lambda: [x for x in replies("all") if "classes" in x])[0]["classes"][-1] == "belt"
    assert len(list(tmp_path.glob("state/cameras/camera/*/examples/*/*.png"))) == 2  # after a kill


def test_a_withheld_label_is_not_left_looking_sound(mjpeg, exported, tmp_path):
    with closing(rig.Broker(tmp_path)) as broker:
        broker.start()
        outputs = ["--mqtt", broker.url, "--mqtt-topic", "a", "--min-confidence", 1, "--out", "-"]
        with (
            closing(rig.Listener(broker)) as listener,
            rig.Running("--source", mjpeg.url, "--model", exported, *outputs) as run,
        ):
            run.until(lambda: "unsure" in listener.heard("a/status"))
            run.until(lambda: any(r.get("event") == "status" and r["status"] == "unsure" for r in run.records))
