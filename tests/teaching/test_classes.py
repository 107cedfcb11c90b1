"""Adding, renaming, merging and deleting classes, and how a label finds its class."""

import os
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from helpers import FIXTURES, pictures

import edgeunidg
from edgeunidg.config import ValueConfig
from edgeunidg.runtime.retrainer import Retrainer
from edgeunidg.runtime.values import Values
from edgeunidg.teaching.audits import audited
from edgeunidg.teaching.classes import called, key_of, likely_meant, read_given
from edgeunidg.teaching.commands import Answer
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.pictures import Picture


def chances(predictor, image):
    return dict(predictor.predict(image).top_k)


def test_a_model_s_classes_are_renamed_merged_and_deleted_for_good(scene, frames, tmp_path, uncalibrated):
    options = {"state": tmp_path, "method": "none", "smooth": False, "compare": True}
    with edgeunidg.Predictor(scene.model, **options) as predictor:
        (first, most), (second, next_most), (third, _), *_ = predictor.predict(frames[-1]).top_k
        predictor.rename_class(first, "digit")
        assert (predictor.predict(frames[-1]).label, predictor.predict(frames[-1]).frozen_label) == ("digit", "digit")
        predictor.rename_class(second, "DIGIT")
        assert chances(predictor, frames[-1])["digit"] == pytest.approx(most + next_most, abs=1e-4)
        assert predictor.teach(frames[0], second).label == "digit"  # a sensor may go on sending the old name
        predictor.delete_class("digit")
        assert not predictor.examples() and len(predictor.classes) == 8
    with edgeunidg.Predictor(scene.model, **options) as predictor:
        assert predictor.predict(frames[-1]).label == third
        predictor.add_class("digit")
        assert chances(predictor, frames[-1])["digit"] == pytest.approx(most + next_most, abs=1e-4)


def test_two_classes_swap_their_names(backbone, frames):
    with edgeunidg.Predictor(classes=["open", "shut"], backbone=backbone) as predictor:
        predictor.teach(frames[0], "open"), predictor.teach(frames[15], "shut")
        for before, after in [("open", "spare"), ("shut", "open"), ("spare", "shut")]:
            predictor.rename_class(before, after)
        assert predictor.predict(frames[0]).label == "shut" and sorted(predictor.classes) == ["open", "shut"]
        assert predictor.teach(frames[25], "open").label == "open"


def picture(seed, **origin):
    return Picture(pictures(1, 4, seed)[0].numpy(), edgeunidg.Origin(time.time(), **origin))


def labels(state):
    """As the next run finds them."""
    return {id: example.label for id, example in Examples(state).by_id.items()}


def test_merging_and_deleting_are_undone_until_the_trash_is_old(cli, tmp_path):
    examples = Examples(tmp_path)
    _, van, moved, _ = (examples.add(picture(n), x, None).id for n, x in enumerate(["car", "van", "van", "bus"]))
    before = labels(tmp_path)
    with pytest.raises(edgeunidg.UserError, match="'car' already"):
        examples.rename_class("van", "CAR", may_merge=False)
    examples.rename_class("van", "car")
    examples.relabel(moved, "bus", None)
    examples.rename_class("car", "auto")
    examples.delete_class("auto")
    assert set(labels(tmp_path).values()) == {"bus"}
    for change in (["restore", "auto"], ["rename", "auto", "car"], ["restore", "van"]):
        cli("class", *change, "--state", tmp_path)
    assert labels(tmp_path) == before | {moved: "bus"} and not examples.trash.files()
    assert "cannot be restored" in cli("class", "restore", "van", "--state", tmp_path, status=2).err

    examples.refresh()
    examples.delete_class("bus"), examples.withdraw(van, restorably=True)
    os.utime(examples.trash.files()[van], (0, time.time() - 8 * 86400))
    examples.trash.drop_old()
    assert len(examples.trash.files()) == 2
    with pytest.raises(edgeunidg.UserError, match="no longer kept"):
        examples.restore(van, "van")


def test_audits_a_teacher_s_answers_and_the_settings_keep_to_their_class_through_a_swap(tmp_path):
    examples = Examples(tmp_path)
    examples.add(picture(0, audit=True, predicted="open"), "open", None)
    wrong = examples.add(picture(1, audit=True, predicted="open"), "shut", None).id
    Answer(picture(2), "open", "large").apply(examples)
    waiting = picture(3, audit=True, predicted="shut")
    for before, after in [("open", "spare"), ("shut", "open"), ("spare", "shut")]:
        examples.rename_class(before, after)
    examples.relabel(wrong, "open", None), examples.add(waiting, "open", None)
    examples.add(picture(4, audit=True, predicted="shut"), "shut", None)
    examples.add_class("spare")
    examples = Examples(tmp_path)
    assert audited(examples.by_id.values()) == [True, False, True, True]
    assert [x.label for x in examples.by_id.values() if x.by_model] == ["shut"]
    assert called("Open", examples.changes, examples.classes) == "shut"
    for name in ("open", "shut", "spare"):
        assert called(key_of(name, examples.changes), examples.changes, examples.classes) == name


def test_a_count_follows_its_class_in_each_of_two_models(backbone, frames):
    with (
        edgeunidg.Predictor(classes=[], backbone=backbone) as a,
        edgeunidg.Predictor(classes=[], backbone=backbone) as b,
    ):
        values = Values(None, {"n": ValueConfig(count="free")}, {"a": a._runner, "b": b._runner})
        for predictor in (a, b):
            predictor.teach(frames[0], "free"), predictor.teach(frames[15], "taken")
        a.rename_class("free", "empty"), a.rename_class("taken", "free")
        for frame, count in ((frames[0], 2), (frames[15], 0)):
            (value,) = values([replace(x.predict(frame), region=name) for name, x in {"a": a, "b": b}.items()])
            assert value.value == count


def test_a_rename_starts_no_retraining(backbone, frames, tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(Retrainer, "start", lambda self: started.append(self))
    with edgeunidg.Predictor(classes=[], backbone=backbone, state=tmp_path, retrain_after=3) as predictor:
        for row in range(3):
            predictor.teach(frames[15 * row], "ab"[row % 2])
        predictor.predict(frames[0]), predictor.rename_class("a", "c"), predictor.predict(frames[0])
    assert len(started) == 1


def test_a_slip_is_refused_and_a_new_class_is_announced(backbone, frames):
    events = []
    with edgeunidg.Predictor(classes=["gate open", "closed"], backbone=backbone, on_event=events.append) as predictor:
        for row, label in enumerate(["Gate  Open", "gate_open", "gateopen", "\u00a0CLOSED "]):
            predictor.teach(frames[10 * row], label)
        with pytest.raises(edgeunidg.UserError, match="Did you mean 'closed'"):
            predictor.teach(frames[50], "clsoed")
        with pytest.raises(edgeunidg.UserError, match="no class 'van'"):
            predictor.delete_class("van")
        assert predictor.classes == ("gate open", "closed") and len(predictor.examples()) == 4
        predictor.teach(frames[50], "van")
        predictor.add_class("closer")
        assert predictor.teach(frames[60], "closer").label == "closer"
    assert [x.detail for x in events if x.kind == "class"] == ["'van' is a new class", "'closer' is a new class"]


@pytest.mark.parametrize(
    ("label", "meant"),
    [
        *[("opne", "open"), ("ope", "open"), ("oppen", "open"), ("ocupied", "occupied"), ("lokced", "locked")],
        *[("unlocked", None), ("car", None), ("bay 12", None), ("zone b", None), ("shut", None), ("10", None)],
    ],
)
def test_what_is_taken_for_a_slip(label, meant):
    assert likely_meant(label, ["open", "occupied", "locked", "cat", "bay 11", "zone a", "1"]) == meant


def test_the_command_line_knows_the_classes_while_nothing_runs(cli, backbone, frames, tmp_path, caplog):
    with edgeunidg.Predictor(classes=["open", "closed"], backbone=backbone, state=tmp_path) as predictor:
        file = predictor.teach(frames[0], "open").path
    assert "Did you mean 'closed'" in cli("teach", file, "--label", "close", "--state", tmp_path, status=2).err
    assert "van is a new class" in cli("teach", file, "--label", "van", "--state", tmp_path).err
    cli("class", "rename", "closed", "shut", "--state", tmp_path)
    cli("class", "add", "lorry", "--state", tmp_path)
    cli("class", "delete", "open", "--state", tmp_path)
    (tmp_path / "examples/van").rename(tmp_path / "examples/lory")
    with edgeunidg.Predictor(classes=["open", "closed"], backbone=backbone, state=tmp_path) as predictor:
        assert predictor.classes == ("shut", "lorry", "lory")
    assert "If it means 'lorry', rename it" in caplog.text


def test_a_version_keeps_up_with_later_changes(tmp_path):
    state = shutil.copytree(FIXTURES / "taught-v1", tmp_path / "state")
    with edgeunidg.Predictor(FIXTURES / "v1/model.safetensors", state=state, gradients="none") as predictor:
        predictor.rename_class("open/shut", "gate")
        assert predictor.version == 1 and "gate" in predictor.classes and "open/shut" not in predictor.classes
        assert "gate" in chances(predictor, np.zeros((24, 24, 3), np.uint8))


def test_the_stored_changes_and_classes():
    examples = Examples(FIXTURES / "classes-v1")
    examples.take_classes(read_given(FIXTURES / "classes-v1"))
    assert examples.classes == ("open", "shut", "lorry") and examples.confirmed == {"3ffc77a0f8388b10"}
