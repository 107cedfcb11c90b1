"""Examples and the questions, through `Predictor`."""

import json
import shutil

import numpy as np
import pytest
from helpers import FIXTURES, pictures, write_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import binomtest

import edgeunidg
from edgeunidg.data.layout import read_folder
from edgeunidg.teaching.audits import accuracy
from edgeunidg.teaching.examples import Examples
from edgeunidg.teaching.pictures import Picture
from edgeunidg.teaching.question_folder import read_questions


def test_a_label_counts_from_the_next_frame_and_can_be_changed_and_withdrawn(model, frames):
    with edgeunidg.Predictor(model, device="cpu") as predictor:
        first, *_ = map(predictor.predict, frames[:5])
        example = predictor.teach(frames[4], "cat")
        assert predictor.predict(frames[4]).label == "cat" and predictor.classes[-1] == "cat"
        assert predictor.teach(example, "Dog").id == predictor.teach(frames[4], "dog").id == example.id
        assert predictor.predict(frames[4]).label == "Dog" and "cat" not in predictor.classes
        predictor.withdraw(example)
        assert predictor.predict(frames[0]).top_k[0] == pytest.approx(first.top_k[0], abs=1e-3)
        assert len(predictor.classes) == 10 and not predictor.examples()


@pytest.mark.parametrize("method", ["none", "tent"])
def test_any_method_can_be_taught(scene, frames, method):
    with edgeunidg.Predictor(scene.model, method=method) as predictor:
        predictor.teach(frames[0], 7)
        assert predictor.predict(frames[0]).label == "7" != scene.truth[0]


def test_examples_are_class_folders_that_outlast_a_reset_and_a_new_model(cli, scene, frames, tmp_path):
    state = tmp_path / "state"
    with edgeunidg.Predictor(scene.model, state=state) as predictor:
        list(map(predictor.predict, frames[:3]))
        assert not list(state.rglob("*.png"))
        predictor.teach(frames[0], "gate open", who="door contact")
    assert [(x.label, np.array_equal(Image.open(x.path), frames[0])) for x in read_folder(state / "examples")] == [
        ("gate open", True)
    ]
    cli("state", "reset", state)
    with edgeunidg.Predictor(FIXTURES / "v1/model.safetensors", state=state) as predictor:
        assert predictor.predict(frames[0]).label == "gate open"
        assert predictor.examples()[0].origin.who == "door contact"


def test_without_a_state_nothing_is_left_behind(scene, frames):
    with edgeunidg.Predictor(scene.model) as predictor:
        path = predictor.teach(frames[0], "a").path
        assert path.exists()
    assert not path.parents[2].exists()


@given(st.text(min_size=1, max_size=20).map(str.strip).filter(lambda text: text and text.isprintable()))
def test_any_label_is_one_folder_and_comes_back_as_it_was(tmp_path_factory, label):
    for seed, text in enumerate([label, f"../{label}", f".{label}%41", "__MACOSX"]):
        picture = Picture(pictures(1, 4, seed)[0].numpy(), edgeunidg.Origin(0))
        folder = Examples(state := tmp_path_factory.mktemp("state"))
        assert folder.add(picture, text, "test").path.parent.parent == folder.path
        assert Examples(state).by_id[picture.id].label == text


@pytest.mark.parametrize("label", ["", "  ", "a\nb", "x" * 300, None, True, 1.5, ["a"]])
def test_what_cannot_be_a_label(exported, frames, label):
    with edgeunidg.Predictor(exported, device="cpu") as predictor, pytest.raises(edgeunidg.UserError, match="label"):
        predictor.teach(frames[0], label)


def test_a_full_room_refuses_and_deletes_nothing(exported, frames):
    with edgeunidg.Predictor(exported, device="cpu", examples_room=0.04) as predictor:
        kept = []
        with pytest.raises(edgeunidg.UserError, match="--examples-room"):
            kept.extend(predictor.teach(frame, "a") for frame in frames[:20])
        assert kept and predictor.examples() == kept and predictor.teach(kept[0], "b").label == "b"


def test_files_that_a_person_puts_there_count_and_a_damaged_one_is_named(exported, frames, tmp_path, caplog):
    write_image(tmp_path / "examples/Red/photo.jpg")
    (tmp_path / "examples/Red/broken.png").write_bytes(b"x")
    with edgeunidg.Predictor(exported, device="cpu", state=tmp_path) as predictor:
        assert predictor.predict(Image.open(tmp_path / "examples/Red/photo.jpg")).label == "Red"
    assert "broken.png" in caplog.text


def test_questions_are_few_varied_and_kept_and_only_audits_measure(scene, exported, frames, tmp_path):
    with edgeunidg.Predictor(exported, device="cpu", ask=True, state=tmp_path) as predictor:
        labels = [predictor.predict(frame).label for frame in frames]
        questions = predictor.questions()
        assert 10 < len(questions) <= 28 and len({q.origin.frame // 10 for q in questions}) > 0.7 * len(questions)
        assert all(q.origin.predicted == labels[q.origin.frame] for q in questions)
        audits, doubtful = ([q for q in questions if q.origin.audit == kind] for kind in (True, False))
        predictor.teach(doubtful[0], "wrong")
        assert predictor.accuracy() is None
        predictor.teach(audits[0], audits[0].origin.predicted)
        predictor.teach(audits[1], "wrong")
        assert (predictor.accuracy().value, predictor.accuracy().audits) == (0.5, 2)
        left = {q.id for q in predictor.questions()}
        assert not left & {doubtful[0].id, audits[0].id, audits[1].id}
    assert {path.stem for path in tmp_path.glob("questions/*")} == left
    with edgeunidg.Predictor(exported, device="cpu", ask=True, state=tmp_path) as predictor:
        assert left & {q.id for q in predictor.questions()} and predictor.accuracy().audits == 2


def test_a_still_scene_gives_one_question(exported, frames):
    rng = np.random.default_rng(0)
    with edgeunidg.Predictor(exported, device="cpu", ask=True) as predictor:
        for _ in range(100):
            predictor.predict(frames[0] // 2 * 2 + rng.integers(0, 2, frames[0].shape, np.uint8))
        assert len(predictor.questions()) == 1


def test_the_command_line_answers_a_question_and_it_is_not_scored(cli, scene, exported, tmp_path):
    stream = ["stream", "--model", exported, "--source", scene.video, "--state", tmp_path, "--max-frames", 100]
    assert "Questions waiting" in cli(*stream, "--ask").err
    question = next(tmp_path.glob("questions/*.png"))
    cli("teach", question, "--label", "3", "--state", tmp_path)
    assert "on 99 labelled frames, leaving out 1 that were taught" in cli(*stream, "--labels", scene.labels).err
    cli("teach", tmp_path / "examples/3" / question.name, "--label", "4", "--state", tmp_path)
    assert "Examples: 4 (1)" in cli("state", "show", tmp_path).err
    assert "no example" in cli("withdraw", question.stem, "other", "--state", tmp_path, status=2).err
    cli("withdraw", question.stem, "--state", tmp_path)
    assert not list((tmp_path / "examples").iterdir())


@given(st.integers(1, 100), st.floats(0, 1))
def test_the_interval_is_wilson_s(count, share):
    right = round(count * share)
    found, expected = accuracy([True] * right + [False] * (count - right)), binomtest(right, count)
    assert (found.low, found.high) == pytest.approx(expected.proportion_ci(method="wilson"), abs=1e-4)


def test_a_released_state_with_examples_and_a_version(tmp_path):
    """It was taught and retrained from the released model, by the first release that could."""
    state = shutil.copytree(FIXTURES / "taught-v1", tmp_path / "state")
    expected = json.loads((state / "expected.json").read_text())
    options = {"state": state, "ask": True, "smooth": False, "gradients": "none"}
    with edgeunidg.Predictor(FIXTURES / "v1/model.safetensors", **options) as predictor:
        assert predictor.version == 1 and read_questions(state)[0].origin.audit
        for x, stored in zip(predictor.examples(), expected, strict=True):
            assert {"id": x.id, "label": x.label, **vars(x.origin)}.items() >= stored.items()
        assert all(predictor.predict(Image.open(x.path)).label == x.label for x in predictor.examples())
        predictor.revert()
        assert predictor.version == 0
