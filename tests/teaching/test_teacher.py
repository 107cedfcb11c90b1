"""A larger model that answers the questions."""

import json
from copy import deepcopy

import pytest
import torch
from helpers import wait_for

import edgeunidg
from edgeunidg.config import PredictorConfig
from edgeunidg.runtime import retrain_job
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.teachers.model import ModelTeacher
from edgeunidg.teaching.commands import Answer
from edgeunidg.teaching.pictures import Picture
from edgeunidg.teaching.vetting import vet


@pytest.fixture
def confused(scene, tmp_path):
    """A model file that mixes up the classes, and has no record of that."""
    model = deepcopy(scene.model)
    with torch.no_grad():
        model.head.weight.copy_(model.head.weight.roll(1, 0))
        model.head.bias.copy_(model.head.bias.roll(1, 0))
        for parameter in model.head.parameters():
            parameter *= 3
    model.provenance = {}
    edgeunidg.save_model(model, tmp_path / "confused.safetensors")
    return tmp_path / "confused.safetensors"


class Site:
    """A predictor, and a teacher that works only when told to."""

    def __init__(self, student, teacher, state, **options):
        self.predictor, self.events = edgeunidg.Predictor(student, state=state, ask=True, smooth=False), []
        config = PredictorConfig(teacher=teacher, **options)
        teaching, loader = self.predictor._learner, make_loader(student, config)
        self.teacher = ModelTeacher(teaching, loader, config, lambda *event: self.events.append(event))

    def watch(self, frames):
        for frame in frames:
            self.predictor.predict(frame)
        while self.teacher.work():
            pass
        return [example for example in self.predictor.examples() if example.by_model]


def test_its_answers_are_marked_are_no_audits_and_yield_to_a_person_s(scene, frames, tmp_path):
    site = Site(scene.model, scene.model_file, tmp_path)
    with site.predictor as predictor:
        first, second, *others = site.watch(frames[:300:10])
        assert others and {x.origin.who for x in others} == {"model:model"} and predictor.accuracy() is None
        assert predictor.questions() and all(x.origin.audit for x in predictor.questions())

        other = next(name for name in predictor.classes if name not in (first.label, second.label))
        assert not predictor.teach(first, other).by_model
        predictor._learner.do(Answer(picture := Picture.read(predictor.examples()[-1].path), first.label, "model"))
        assert predictor.predict(picture.image).label == other

        similar = Picture.read(second.path).image ^ 1
        predictor.teach(similar, other)
        assert predictor.predict(similar ^ 1).label == other
        assert second.id not in [x.id for x in site.watch([])]

        confirmed = predictor.teach(others[0], others[0].label, who="Frigate")
        assert (confirmed.by_model, confirmed.origin.who) == (False, "Frigate")


def test_a_teacher_that_is_worse_on_the_source_is_not_used(scene, frames, confused, tmp_path):
    site = Site(scene.model, confused, tmp_path / "state", retrain_data=scene.data)
    with site.predictor:
        assert not site.watch(frames[:100:10])
    ((kind, detail),) = site.events
    assert kind == "teacher-refused" and "source's validation images" in detail


def test_people_s_labels_expose_a_bad_teacher_and_its_answers_go(scene, frames, confused, tmp_path):
    site = Site(scene.model, confused, tmp_path / "state")
    with site.predictor as predictor:
        assert site.watch(frames[:100:10])
        for index in range(105, 165, 10):
            predictor.teach(frames[index], scene.truth[index])
        assert not site.watch(frames[200:300:10]) and len(predictor.examples()) == 6
    assert [kind for kind, _ in site.events] == ["teacher", "teacher-refused"]


def test_people_s_labels_outweigh_the_source_only_when_they_are_clear():
    better, worse = (True, False), (False, True)
    assert vet((0.9, 0.93), []).trusted and not vet((0.8, 0.93), []).trusted
    assert vet((0.8, 0.93), [better] * 4).trusted and not vet((0.99, 0.9), [worse] * 4).trusted
    assert vet((0.99, 0.9), [worse] * 12 + [better] * 9).trusted


def test_it_leaves_room_for_people(scene, frames, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeunidg.runtime.teachers.base.MOST_ANSWERS", 3)
    site = Site(scene.model, scene.model_file, tmp_path)
    with site.predictor:
        assert len(site.watch(frames[:300:10])) == 3 and "leaves the rest" in site.events[-1][1]


def test_a_teacher_must_know_the_classes(scene, tmp_path):
    model = deepcopy(scene.model)
    model.classes = tuple("abcdefghij")
    edgeunidg.save_model(model, tmp_path / "letters")
    with pytest.raises(edgeunidg.UserError, match="lacks the classes 0, 1"):
        edgeunidg.Predictor(scene.model, teacher=tmp_path / "letters")


def test_it_works_beside_prediction_and_starts_a_retraining(scene, frames, model, tmp_path, monkeypatch):
    started, stream = [], iter(frames[::10])
    monkeypatch.setattr("edgeunidg.runtime.retrainer.Retrainer.start", lambda self: started.append(self))
    monkeypatch.setattr("edgeunidg.runtime.retrainer._AFTER_ANSWERS", 5)
    with edgeunidg.Predictor(model, state=tmp_path, teacher=scene.model_file, teacher_budget=0.5) as predictor:
        wait_for(lambda: predictor.predict(next(stream, frames[0])) and started)
        assert sum(x.by_model for x in predictor.examples()) >= 5


def test_a_site_file_names_it(cli, scene, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edgeunidg.save_model(scene.model, tmp_path / "large.safetensors")
    options = {"model": scene.model_file, "source": scene.video, "teacher": "large.safetensors", "state": "state"}
    (tmp_path / "site.toml").write_text("".join(f"{key} = {json.dumps(str(x))}\n" for key, x in options.items()))
    assert "large answers questions" in cli("stream", "--config", tmp_path / "site.toml", "--max-frames", 300).err


def test_plenty_of_answers_mend_a_student_in_one_fit(scene, frames, tmp_path, monkeypatch):
    monkeypatch.setattr("edgeunidg.training.retraining._PLENTY", 60)  # in fog, most pictures are near copies
    monkeypatch.setattr("edgeunidg.training.retraining._TESTED", 25)
    with edgeunidg.Predictor(scene.model, state=tmp_path) as predictor:
        for index in range(len(frames) - 360, len(frames), 2):  # in thick fog
            picture = Picture(frames[index], edgeunidg.Origin(0, audit=True))
            predictor._learner.do(Answer(picture, scene.truth[index], "perfect"))
        assert predictor.accuracy() is None
    shares = []
    done = retrain_job.retrain(scene.model_file, tmp_path, None, PredictorConfig(device="cpu"), progress=shares.append)
    assert done.accepted and 15 <= done.tested < 60 and done.after > done.before
    assert len(shares) == 180 - done.tested and shares[-1] == 1
