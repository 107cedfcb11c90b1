"""Classes in words. Mostly, the teacher's scores here come from the pictures' colours."""

import json
import threading

import numpy as np
import pytest
import torch
from helpers import ROOT, lamp, read_video, wait_for
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import edgeunidg
from edgeunidg.bench.sites import from_nothing
from edgeunidg.bench.sites.from_words import read_descriptions
from edgeunidg.bench.sites.recordings import find_sites, read_crops
from edgeunidg.config import PredictorConfig
from edgeunidg.models.checkpoint import save_model
from edgeunidg.runtime.groups import plan_groups
from edgeunidg.runtime.site_file import parse_site
from edgeunidg.runtime.teachers.scorer import Scorer
from edgeunidg.runtime.teachers.words import WordTeacher
from edgeunidg.studio.review import review
from edgeunidg.teaching.commands import Answer
from edgeunidg.teaching.descriptions import NONE, read_scores
from edgeunidg.teaching.pictures import Picture
from edgeunidg.training.fitting import train
from edgeunidg.training.recipe import Recipe
from edgeunidg.training.retraining import retrain
from edgeunidg.types import Origin

WORDS = {"stop": "a red lamp", "go": "a green lamp"}
COLOURS = {"stop": (250, 30, 30), "go": (30, 250, 30), "off": (30, 30, 250)}


@pytest.fixture
def by_colour(monkeypatch):
    """It leans to red by 2 nats, so that centring alone would find red among green lamps."""

    def scores(self, texts, pictures, progress=None):
        brightest = np.array([picture.image.max((0, 1)) for picture in pictures], np.float32)
        channels = [["red", "green", "blue"].index(text.split()[1]) for text in texts]
        return brightest[:, channels] / 14 + 2 * np.equal(channels, 0)

    monkeypatch.setattr(Scorer, "fetch", lambda self: None)
    monkeypatch.setattr(Scorer, "__call__", scores)


def lamps(name, count, seed=0):
    rng = np.random.default_rng(seed)
    return [lamp(rng, COLOURS[name], light=(0.6, 1), left=10, wobble=8) for _ in range(count)]


def told(predictor):
    return [(p.label, p.status) for name in WORDS for p in map(predictor.predict, lamps(name, 5, 2))]


def answer(predictor):
    for name in WORDS:
        for picture in lamps(name, 10, 7):
            predictor.teach(picture, name)


class Site:
    """A predictor, and a teacher that works only when told to."""

    def __init__(self, backbone, state, words=WORDS):
        self.predictor = edgeunidg.Predictor(
            classes=list(words), backbone=backbone, state=state, ask=True, smooth=False
        )
        self.reported = []
        config = PredictorConfig(classes=words)
        self.teacher = WordTeacher(self.predictor._learner, config, lambda _, detail: self.reported.append(detail))

    def watch(self, pictures):
        told = list(map(self.predictor.predict, pictures))
        while self.teacher.work():
            pass
        return told

    def answers(self, label):
        return [x for x in self.predictor.examples() if x.by_model and x.label == label]


@settings(max_examples=30)
@given(st.integers(0, 1000), st.floats(-1, 1), st.integers(8, 40))
def test_a_rare_class_is_found_from_eight_pictures_and_only_if_it_is_there(seed, leaning, rare):
    def columns(scores):
        readings = read_scores(scores, features[: len(scores)], [50], np.zeros(scores.shape, bool), over_model=True)
        return np.array([x.column for x in readings])

    rng, truth = np.random.default_rng(seed), np.r_[np.zeros(150, int), np.ones(rare, int)]
    scores = 7 * np.eye(3)[truth] + rng.uniform(-0.8, 0.8, (len(truth), 3)) + [0, leaning, 3]
    features = rng.normal(size=(len(truth), 50)) + 10 * truth[:, None]
    found = columns(scores)  # the teacher leans to the third class, which is never there
    assert set(found) <= {NONE, 0, 1} and (found == truth)[found != NONE].all()
    pair = columns(scores[:, :2])
    assert (pair == truth).mean() > 0.9 and (pair == 1).sum() >= 5
    assert 1 not in columns(scores[:150, :2])


def test_a_class_waits_until_it_appears_and_is_then_learnt(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch(lamps("go", 60))
        assert 0 < len(site.answers("go")) < 50 and not site.answers("stop")
        assert {p.status for p in site.watch(lamps("go", 10, 1))} == {"untaught"}
        site.watch(lamps("stop", 12))
        assert site.answers("stop")[0].origin.who == 'model:words "a red lamp"'
        assert all(predictor.predict(x).label == name for name in WORDS for x in lamps(name, 5, 2))
        assert predictor.accuracy() is None and not any(x.origin.audit for x in predictor.examples())


def test_a_class_that_shows_briefly_between_the_teachers_turns_is_learnt(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch(lamps("go", 170))
        _, candidates = predictor._learner.pool.parts()
        assert not site.answers("stop") and not candidates  # those that it has seen make room for new ones
        site.watch([*lamps("stop", 12), *lamps("go", 100, 1)])
        assert all(predictor.predict(x).label == name for name in WORDS for x in lamps(name, 5, 2))


def test_pictures_that_fit_no_description_are_no_class():
    def found(shrubs_or_cars):
        scores = np.where(other[:, None], shrubs_or_cars, [1.0, -3.0])  # "an empty bay" hardly fits an empty bay
        return [x.column for x in read_scores(scores, features, [50], np.zeros((200, 2), bool))]

    other = np.arange(200) < 30
    features = np.random.default_rng(0).normal(size=(200, 50)) + 3 * other[:, None]
    assert set(found([-3.0, 1.0])) == {NONE}
    assert np.mean(found([3.0, 7.0]) == other) > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "shown", "absent"), [("PKLot/sunday.mp4", "free", "occupied"), ("Sites/cat-flap", "other", "head")]
)
def test_the_real_teacher_takes_no_shrub_for_a_car_and_no_hand_for_a_cat(siglip, shared, tmp_path, data, shown, absent):
    crops = read_crops(shared / "data/PKLot/bays.csv")
    recording = from_nothing.Site(*find_sites([shared / "data" / data]), crops, None, frigate=False)
    descriptions = read_descriptions(ROOT / "docs/descriptions.toml", [recording.name])
    site = Site(None, tmp_path, descriptions[recording.name].described)
    with site.predictor:
        site.watch([image for image, label in recording.watched if label == shown])
        assert not site.answers(absent)
        site.watch([image for image, label in recording.later if label == absent][:40])
        assert site.answers(absent) and site.answers(shown)


@pytest.mark.slow
def test_the_real_teacher_takes_no_half_turned_wheel_for_another(siglip, shared, tmp_path):
    pictures = from_nothing.Site(*find_sites([shared / "data/Meters/field/techem"]), {}, None, frigate=False).pictures
    site = Site(None, tmp_path, {"5": "the digit 5", "6": "the digit 6"})
    with site.predictor:
        site.watch([image for image, label in pictures if label == "6"])
        assert not site.answers("5")
        site.watch([image for image, label in pictures if label == "5"][:30])
        assert site.answers("5") and site.answers("6")


@pytest.mark.slow
def test_the_real_teacher_finds_a_bay_empty_though_it_leans_to_the_car(siglip, shared, tmp_path):
    crops = read_crops(shared / "data/PKLot/bays.csv")
    days = [x for day in ("sunday", "monday") for x in find_sites([shared / f"data/PKLot/{day}.mp4"])]
    pictures = [moment[12][0] for day in days for moment in day.load((), crops, None, 0)]
    site = Site(None, tmp_path, {"free": "an empty parking space", "occupied": "a parked car"})
    with site.predictor:
        site.watch(pictures)
        assert site.answers("free") and site.answers("occupied")


def test_words_give_labels_and_only_a_persons_answers_make_them_ok(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        assert told(predictor) == [(name, "unsure") for name in WORDS for _ in range(5)]
        assert "No label is ok until" in site.reported[0]
        assert "Answer some questions" in review(predictor._runner, [None], {})["advice"][0]["text"]
        answer(predictor)
        assert {status for _, status in told(predictor)} == {"ok"} and site.answers("go")


def test_retraining_on_words_makes_no_label_ok(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        examples = predictor.examples()
    rival = {"present": lambda taught, tested: ["go"] * len(tested), "unseen": {x.id for x in examples}}
    options = {"renamed": {}, "unlabelled": [], "data": None, "device": torch.device("cpu"), "seed": 0}
    model = retrain(backbone, examples, **rival, **options, progress=lambda share: None).model
    with edgeunidg.Predictor(model, method="none", smooth=False) as predictor:
        assert told(predictor) == [(name, "unsure") for name in WORDS for _ in range(5)]


def test_a_model_is_marked_if_it_learns_from_a_state_s_examples_or_a_teacher_that_words_made(
    by_colour, backbone, tmp_path
):
    def trained(data, **options):
        return train(data, Recipe(backbone=backbone, **options), device="cpu").model

    site = Site(backbone, tmp_path / "state")
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        model = trained(examples := tmp_path / "state/examples", probe=True)
        for example in predictor.examples():
            predictor.teach(example, example.label)
        ids = {example.id for example in predictor.examples()}
    assert model.trained_on < ids and len(model.trained_on) > len(ids) / 2  # the others are its validation
    assert model.from_words and not trained(examples, probe=True).from_words
    save_model(model, tmp_path / "teacher.safetensors")
    assert trained(examples, teacher=tmp_path / "teacher.safetensors", steps=1, batch_size=4).from_words


def test_confirming_the_teachers_clear_pictures_makes_no_label_ok(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        for example in predictor.examples():
            predictor.teach(example, example.label)
        assert {predictor.predict(x).status for name in WORDS for x in lamps(name, 5, 2)} == {"unsure"}


def test_a_class_that_only_words_speak_for_is_not_ok_beside_those_that_people_taught(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path, WORDS | {"off": "a blue lamp"})
    with site.predictor as predictor:
        for name in ("go", "off"):
            for picture in lamps(name, 10, 7):
                predictor.teach(picture, name)
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        told = [predictor.predict(x) for x in lamps("stop", 5, 2)]
        assert {(p.label, p.status) for p in told} == {("stop", "unsure")}
        assert "ok" in {predictor.predict(x).status for x in lamps("go", 5, 2)}


def test_words_may_overrule_a_model_but_do_not_make_it_sure(scene):
    frame = read_video(scene.video)[0]
    with edgeunidg.Predictor(scene.model, method="none", smooth=False) as predictor:
        other = next(name for name in predictor.classes if name != predictor.predict(frame).label)
        predictor._learner.do(Answer(Picture(frame, Origin(0)), other, 'words "anything"'))
        told = predictor.predict(frame)
        assert (told.label, told.status) == (other, "unsure")
        predictor.teach(predictor.examples()[0], other)
        assert predictor.predict(frame).status == "ok"


def test_the_student_does_not_bear_out_a_whim_of_the_teacher():
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    scores, nobody = 5 + 3.4 * np.eye(2)[truth], np.zeros((200, 2), bool)
    unrelated = rng.normal(size=(200, 50))
    alike = unrelated + 3 * truth[:, None]
    found = [[x.column for x in read_scores(scores, x, [50], nobody)] for x in (alike, unrelated)]
    assert (found[0] == truth).mean() > 0.9 and set(found[1]) == {NONE}


def test_a_few_pictures_that_mislead_the_teacher_among_like_ones_that_do_not_are_no_class():
    rng = np.random.default_rng(0)
    features, scores = rng.normal(size=(200, 50)), np.tile([7.0, 0.0], (200, 1))
    features[:20] += 1.5  # the dark cars
    features[:5] += rng.normal(size=50)
    scores[:5] = 0, 4
    assert {x.column for x in read_scores(scores, features, [50], np.zeros((200, 2), bool))} <= {0, NONE}


def test_answers_that_the_teacher_took_back_return_but_not_one_that_a_person_deleted(by_colour, backbone, tmp_path):
    site, slips = Site(backbone, tmp_path), []
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 30)])
        predictor.withdraw(site.answers("stop")[0])
        given = {x.id for x in site.answers("stop")}
        while answers := site.answers("stop"):  # until the teacher doubts the class
            slips.append(predictor.teach(answers[0], "go"))
            site.watch([])
        for example in slips:
            predictor.teach(example, "stop")
        site.watch([])
        assert site.answers("stop") and {x.id for x in predictor.examples() if x.label == "stop"} <= given


def test_a_new_description_replaces_only_its_own_examples_and_a_restart_none(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        kept = predictor.teach(site.answers("stop")[0], "stop")
        before = {x.id for x in predictor.examples()}
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.teacher.work(most=len(before) - 1)
        assert {x.id for x in predictor.examples()} == before
        site.watch([])
        assert {x.id for x in predictor.examples()} >= before
        green = {x.id for x in site.answers("go")}
    site = Site(backbone, tmp_path, WORDS | {"stop": "a red light"})
    with site.predictor as predictor:
        site.watch(lamps("stop", 12, 3))
        assert {x.origin.who for x in site.answers("stop")} == {'model:words "a red light"'}
        assert {x.id for x in site.answers("go")} >= green and kept.id in {x.id for x in predictor.examples()}


def test_people_overrule_it(by_colour, backbone, tmp_path):
    site = Site(backbone, tmp_path)
    with site.predictor as predictor:
        site.watch([*lamps("go", 12), *lamps("stop", 12)])
        predictor.withdraw(deleted := site.answers("go")[0])
        site.watch([])
        assert deleted.id not in {x.id for x in predictor.examples()}
        for example in site.answers("stop"):
            predictor.teach(example, "go")
        site.watch(lamps("stop", 3, 5))
        assert not site.answers("stop")


def test_it_works_beside_prediction_and_the_page_says_what_it_waits_for(by_colour, backbone):
    with edgeunidg.Predictor(classes=WORDS, backbone=backbone) as predictor:
        list(map(predictor.predict, lamps("go", 20)))
        wait_for(predictor.examples)
        advice = review(predictor._runner, [None], {})["advice"][0]["text"]
        assert "waiting for a clear picture of “stop”." in advice


def test_without_its_model_it_says_so_and_takes_labels(backbone, tmp_path):
    events = []
    options = {"backbone": backbone, "word_teacher": str(tmp_path), "on_event": events.append}
    with edgeunidg.Predictor(classes=WORDS, **options) as predictor:
        wait_for(lambda: predictor.predict(lamps("go", 1)[0]) and any(x.kind == "teacher-failed" for x in events))
        assert "has no config.json" in review(predictor._runner, [None], {})["advice"][0]["text"]
        for name in WORDS:
            predictor.teach(lamps(name, 1)[0], name)
        assert predictor.predict(lamps("stop", 1)[0]).label == "stop"


def test_regions_inherit_descriptions_with_the_classes_and_not_without(tmp_path):
    text = """[cameras.c]\nclasses = {stop = " a red  lamp", go = "a green lamp", off = ""}
        [cameras.c.regions.a]\n[cameras.c.regions.b]\nclasses = ["open", "shut"]"""
    plans = plan_groups(parse_site(text, tmp_path).all_cameras(), None)["c"]
    assert [(x.config.classes, x.config.described) for x in plans] == [((*WORDS, "off"), WORDS), (("open", "shut"), {})]


@pytest.mark.parametrize(
    ("classes", "said"),
    [("a = 'x', b = ''", "at least two"), ("a = 'x', b = 'X'", "same description"), ("a = 1, b = 2", "in words")],
)
def test_bad_descriptions_are_refused_by_their_key(classes, said, tmp_path):
    with pytest.raises(edgeunidg.UserError, match=rf"'cameras\.c\.classes': .*{said}"):
        parse_site(f"[cameras.c]\nclasses = {{{classes}}}", tmp_path)


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "lamps").mkdir()
    pairs = [pair for both in zip(lamps("go", 30), lamps("stop", 30), strict=True) for pair in both]
    for number, picture in enumerate(pairs):
        Image.fromarray(picture).save(folder / f"{number:02d}.png")
    rows = (f"{number:02d}.png,{['go', 'stop'][number % 2]}\n" for number in range(len(pairs)))
    (tmp_path / "lamps.csv").write_text("path,label\n" + "".join(rows))
    return folder


def test_training_from_descriptions(by_colour, hub, cli, backbone, folder, tmp_path):
    out = tmp_path / "model.safetensors"
    options = "--unlabelled", folder, "--out", out, "--backbone", backbone, "--probe", "--describe", "go=a green lamp"
    assert "model-labelled" in cli("train", *options, "--describe", "stop=a red lamp").err
    edgeunidg.export(edgeunidg.load_model(out), tmp_path / "export")
    for model in (out, tmp_path / "export"):
        with edgeunidg.Predictor(model, method="none", smooth=False) as predictor:
            assert told(predictor) == [(name, "unsure") for name in WORDS for _ in range(5)]
            answer(predictor)
            assert told(predictor) == [(name, "ok") for name in WORDS for _ in range(5)]
    for picture in sorted(folder.iterdir())[1::2]:
        picture.unlink()
    assert "clearly shows 'stop'" in cli("train", *options, "--describe", "stop=a red lamp", status=2).err
    assert "Give a class and its words" in cli("train", *options, "--describe", "stop", status=2).err


@pytest.mark.parametrize("size", [(32, 32), (800, 450)])
def test_a_recording_waits_for_it(by_colour, backbone, monkeypatch, size):
    def read():
        for pair in zip(lamps("go", 50), lamps("stop", 50), strict=True):
            yield from (np.asarray(Image.fromarray(picture).resize(size)) for picture in pair)

    def is_waited_for(teacher):
        if holds := holds_up(teacher):
            waited.set()
        return holds

    holds_up, waited = WordTeacher.holds_up.fget, threading.Event()
    monkeypatch.setattr(WordTeacher, "holds_up", property(is_waited_for))
    monkeypatch.setattr(Scorer, "fetch", lambda self: waited.wait())  # so it cannot keep up by chance
    told = list(edgeunidg.stream(read(), classes=WORDS, backbone=backbone, smooth=False))
    waited.set()
    assert told[0].status == "untaught" and [p.label for p in told[-20:]] == ["go", "stop"] * 10


def test_the_benchmark(by_colour, cli, backbone, folder, tmp_path):
    (words := tmp_path / "words.toml").write_text("[lamps]\nstop = 'a red lamp'\ngo = 'a green lamp'")
    cli("bench", "sites", folder, "--describe", words, "--backbone", backbone, "--out", tmp_path / "out")
    (score,) = json.loads((tmp_path / "out/words.json").read_text())["scores"]
    assert (score["waiting"], score["invented"]) == (0, 0) and score["accuracy"] > 90
