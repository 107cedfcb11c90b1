"""Editing a site while it runs, with real cameras and a real broker."""

import json
import re
import time
from contextlib import closing

import pytest
import rig
from helpers import wait_for, write_video
from yard import crop, yard

from edgeunidg.history.queries import changes

COUNT = "[cameras.yard.values.open]\ncount = 'open'\n"


def edit(run, *changes, status=200, **more):
    return run.api("edit", status, changes=[{"camera": "yard"} | change for change in changes], **more)


def cameras(run):
    return {camera["name"]: camera for camera in run.api("site")["cameras"]}


def regions(run, camera="yard"):
    return {region["name"]: region for region in cameras(run)[camera]["regions"]}


def frame(run, camera, region):
    return (regions(run, camera)[region]["prediction"] or {}).get("frame", -1)


def metric(run, name):
    return float(re.search(f"(?m)^{re.escape(name)} (.*)", run.get("/metrics")[1].decode())[1])


def retained(site):
    """What a subscriber that comes now is given."""
    with closing(rig.Listener(site.broker)) as late:
        wait_for(lambda: late.publish("last", "x") and late.heard("last"))
        return {topic: text for topic, text in dict(late.messages).items() if text and topic != "last"}


def entities(site):
    configs = [json.loads(text) for topic, text in retained(site).items() if topic.endswith("/config")]
    return {x["unique_id"]: x.get("name") for config in configs for x in config["components"].values() if len(x) > 1}


def door(source):
    return f"[cameras.door]\nsource = '{source}'\nclasses = ['a', 'b']\n[cameras.door.regions.step]\ncrop = '0,0,1,1'\n"


def test_things_keep_their_identity_and_an_edit_touches_nothing_else(site):
    site.write(more=COUNT + door(site.camera.url))
    site.start()
    run, began = site.run, time.time()
    site.teach("open", "shut")
    run.until(lambda: (regions(run)["bay-1"]["prediction"] or {}).get("state") == "open" and len(entities(site)) == 14)
    before, model, grabbers = entities(site), regions(run)["bay-1"]["model"], run.children()
    since, heard = regions(run)["bay-1"]["prediction"]["since"], len(site.listener.messages)
    (loaded := site.folder / "state/cameras/yard/default/classes.json").unlink()  # a model that loads writes it again

    revision = regions(run)["bay-1"]["revision"]
    renaming = {"do": "change-region", "region": "bay-1", "name": "Left <bay>", "revision": revision}
    edit(run, renaming, {"do": "change-camera", "name": "Car park"})
    assert regions(run)["bay-1"]["prediction"]["since"] == since
    assert edit(run, renaming, status=409)["change"] == 0
    refusal = edit(
        run, renaming | {"revision": None}, {"do": "add-region", "name": "x", "crop": [1, 1, 1, 1]}, status=400
    )
    assert (refusal["change"], refusal["field"]) == (1, "crop")
    assert "256 x 160" in edit(run, {"do": "add-region", "name": "x", "crop": [0, 0, 300, 9]}, status=400)["error"]
    site.show("open", "shut", "open")
    edit(run, {"do": "change-region", "region": "bay-1", "crop": crop(2)})
    run.until(lambda: (regions(run)["bay-1"]["prediction"] or {}).get("state") == "open")
    assert entities(site).keys() == before.keys() and "Left <bay>" in entities(site).values()
    run.until(
        lambda: any(state == "open" for _, state in changes(site.folder / "state", "yard", "bay-1", began, since + 1))
    )

    def traces():
        return [topic for topic in retained(site) if "/bay-2/" in topic]

    count, deleting = len(retained(site)), {"do": "delete-region", "region": "bay-2"}
    assert "1 labelled picture" in " ".join(edit(run, deleting, preview=True)["effects"]) and traces()
    undo = edit(run, deleting)["undo"]
    run.until(lambda: not traces() and len(entities(site)) == 10 and len(retained(site)) == count - 7)
    assert b"bay-2" not in run.get("/metrics")[1]
    run.api("undo-edit", undo=undo)
    run.until(lambda: entities(site).keys() == before.keys() and len(retained(site)) == count)

    edit(run, deleting)
    site.file.write_text(site.file.read_text().replace("Car park", "By hand"))
    run.until(lambda: cameras(run)["yard"]["title"] == "By hand")
    row = ({"do": "add-region", "name": f"Bay {n}", "crop": crop(n), "model": model} for n in (2, 3))
    assert edit(run, *row)["ids"] == ["bay-2-2", "bay-3"]
    run.until(lambda: frame(run, "yard", "bay-3") > 0)
    assert run.children() == grabbers and not loaded.exists()
    assert not [message for message in site.listener.messages[heard:] if message[1] == "offline"]

    text = site.file.read_bytes()
    (site.folder / "torn.mp4").write_bytes(b"half")
    refusal = run.api("edit", 400, changes=[{"do": "add-camera", "name": "Torn", "source": "torn.mp4"}])
    assert refusal["field"] == "source" and site.file.read_bytes() == text and list(cameras(run)) == ["yard", "door"]

    last = frame(run, "door", "step")
    undo = edit(run, {"do": "delete-camera"})["undo"]
    run.until(lambda: len(entities(site)) == 4 and not [topic for topic in retained(site) if "/yard/" in topic])
    run.api("undo-edit", undo=undo)
    run.until(lambda: (regions(run)["bay-1"]["prediction"] or {}).get("state") == "open")
    assert frame(run, "door", "step") > last and len(set(run.children()) & set(grabbers)) == len(grabbers) - 1

    site.stop()
    assert [topic for topic in retained(site) if "/door/" in topic]
    site.file.write_text(site.file.read_text().partition("[cameras.door]")[0])
    site.start()
    site.run.until(lambda: len(entities(site)) == 14 and not [topic for topic in retained(site) if "/door/" in topic])
    again = {"do": "delete-region", "region": "bay-2-2"}, {"do": "add-region", "name": "Bay 2", "crop": crop(1)}
    assert edit(site.run, *again)["ids"][1] == "bay-2-3"
    assert site.stop() == 0


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_a_hundred_edits_keep_the_memory_and_cost_the_other_camera_no_frame(site, tmp_path, record_property):
    clip = write_video(tmp_path / "door.avi", [(yard() + n).astype("uint8") for n in range(20)])
    rig.ffmpeg(
        "-i", clip, "-r", 2, "-c:v", "libx264", "-g", 2, "-bf", 0, "-pix_fmt", "yuv420p", slow := tmp_path / "2.mp4"
    )
    with closing(rig.RtspCamera(slow, tmp_path / "door")) as other:
        other.start(None)
        site.write(40, more=COUNT + door(other.url).replace("classes", "max-fps = 100\nclasses"))
        site.start()
        run = site.run
        site.teach("open", "shut")
        run.until(lambda: frame(run, "yard", "bay-40") > 30 and frame(run, "door", "step") > 20)

        def figures():
            dropped = metric(run, 'edgeunidg_dropped_frames{camera="door"}')
            return sum(x.memory_info().rss for x in (run, *run.children())), dropped, frame(run, "door", "step")

        before, model = figures(), regions(run)["bay-1"]["model"]
        for n in range(20):
            bay, (left, *rest) = {"region": f"bay-{n + 3}"}, crop(n + 2)
            edit(run, {"do": "change-region", "crop": [left + 1, *rest]} | bay)
            edit(run, {"do": "change-region", "name": f"Place {n}"} | bay)
            loading = {"do": "change-region", "model": "new:own", "classes": ["x", "y"]}
            run.api("undo-edit", undo=edit(run, (loading if n % 2 else {"do": "delete-region"}) | bay)["undo"])
            adding = {"do": "add-region", "name": f"New {n}", "crop": crop(n + 2), "model": model}
            edit(run, {"do": "delete-region"} | bay, adding)
        last = frame(run, "yard", "bay-40")
        run.until(lambda: frame(run, "yard", "bay-40") > last + 10)
        after = figures()
        record_property("memory, dropped and frame", (before, after))
        assert after[0] < 1.1 * before[0] and after[1] == before[1] and after[2] > before[2]
