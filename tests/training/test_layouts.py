"""Datasets as other tools leave them."""

from collections import Counter

import pytest
from helpers import write_image

import edgeunidg
from edgeunidg import UserError
from edgeunidg.data.layout import survey


def build(root, paths):
    for path in paths.split():
        name, _, text = path.partition("=")
        if name.endswith("/"):
            (root / name).mkdir(parents=True)
        elif name.endswith(".png"):
            write_image(root / name)
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text.replace("|", "\n"))
    return root


LAYOUTS = {
    "cat/1.png dog/1.png": ("cat dog", "class/image: 2 images; 2 class(es): cat (1), dog (1)."),
    "x/y/cat/1.png x/y/dog/1.png __MACOSX/x/y/cat/._1.png": ("y:cat y:dog", "1 hidden or system"),
    "a/cat/1.png a/dog/1.png b/cat/1.png b/dog/1.png": ("a:cat a:dog b:cat b:dog", "give --layout class"),
    "a/cat/x/1.png a/dog/1.png b/cat/1.png b/2.png": ("a:cat a:dog b:cat", "1 image(s) with no class"),
    "cat/manx/1.png dog/pug/1.png dog/boxer/old/1.png": ("cat dog dog", "give --layout domain/class"),
    "cat/1.png dog/1.png dog/more/1.png": ("cat dog dog", "Subfolders count as their class"),
    "car/1.png train/1.png test_tube/1.png": ("car test_tube train", "3 class(es)"),
    "train/Cat/1.png train/dog/1.png valid/cat/1.png test/dog/1.png": (
        "Cat/train dog/train Cat/validation dog/test",
        "'Cat' and 'cat' are taken for one class",
    ),
    "A/1.png a/1.png": ("A a", "separate classes"),
    "cat/train/1.png cat/test/1.png dog/train/1.png": ("cat/train dog/train cat/test", "given split"),
    "a/train/cat/1.png a/val/cat/1.png b/train/cat/1.png b/train/dog/1.png": (
        "a:cat/train b:cat/train b:dog/train a:cat/validation",
        "2 domain(s)",
    ),
    "train/cat/1.png train/dog/1.png test/1.png": ("cat/train dog/train", "1 image(s) with no class"),
    "train/cat/1.png train/dog/1.png test/unknown/1.png": ("cat/train dog/train", "1 image(s) of no training class"),
    "seg_train/seg_train/cat/1.png seg_train/seg_train/dog/1.png seg_test/seg_test/cat/1.png seg_pred/seg_pred/1.png": (
        "cat/train dog/train cat/test",
        "with no class",
    ),
    "Training_set/cat/1.png Training_set/dog/1.png test1/cat/1.png samples/1.png": (
        "cat/train dog/train cat/test",
        "1 image(s) outside the splits",
    ),
    "dataset/open/1.png dataset/shut/1.png train/1.png": ("open shut", "outside `dataset`"),
    "cat/1.png cat/@eaDir/1.png/THUMB.png dog/1.png #recycle/dog/1.png": ("cat dog", "2 hidden or system"),
    "cat/1.png dog/1.png bird/ dog/clip.mp4": ("cat dog", "'bird' is not a class"),
    "train/1.png train/2.png test/1.png train.csv=id,label|1,cat|2,dog sample_submission.csv=id,label|1,dog": (
        "cat/train dog/train",
        "a table of labels",
    ),
    "train/1.png train/2.png train/_classes.csv=filename,cat,dog|1.png,1,0|2.png,0,1 valid/1.png "
    "valid/_classes.csv=filename,cat,dog|1.png,0,1": ("cat/train dog/train dog/validation", "a table of labels"),
    "images/1.png images/2.png project.csv=choice,image|cat,/data/upload/1/0a1b2c3d-1.png|dog,/data/upload/1/2.png": (
        "cat dog",
        "a table of labels",
    ),
}


@pytest.mark.parametrize(("paths", "expected"), LAYOUTS.items(), ids=lambda value: str(value)[:40])
def test_a_layout_is_read_and_said(tmp_path, paths, expected):
    found = survey(build(tmp_path, paths))
    names = [f"{x.domain}:" * bool(x.domain) + x.label + f"/{x.split}" * bool(x.split) for x in found.examples]
    assert Counter(names) == Counter(expected[0].split())
    assert expected[1] in " ".join([found.summary, *found.warnings])


def test_the_other_reading_can_be_chosen(tmp_path):
    build(tmp_path, "cat/monday/1.png cat/tuesday/1.png dog/monday/1.png")
    assert [x.label for x in survey(tmp_path, "class").examples] == ["cat", "cat", "dog"]
    assert [x.label for x in survey(tmp_path, "domain/class").examples] == ["monday", "tuesday", "monday"]


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ("train/images/1.png train/labels/1.txt", "object detection"),
        ("images/train/1.png images/val/1.png labels/train/1.txt", "object detection"),
        ("train/1.png train/_annotations.coco.json", "object detection"),
        ("train/cat.1.png test/1.png", "no images inside class folders"),
        ("cat/clip.mp4", r"no images. Passed over 1 video"),
        ("1.png 2.png _classes.csv=filename,cat,dog|1.png,1,1", "several classes"),
    ],
)
def test_what_is_no_dataset_is_refused_with_its_cause(tmp_path, paths, message):
    with pytest.raises(UserError, match=message):
        survey(build(tmp_path, paths))


def test_given_splits_are_kept_to(tmp_path):
    counts = {"train": 4, "valid": 3, "test": 2}
    build(tmp_path, " ".join(f"{s}/{c}/{i}.png" for s in counts for c in "ab" for i in range(counts[s])))
    trained = edgeunidg.train(tmp_path, edgeunidg.Recipe(backbone="test_resnet", pretrained=False, size=16, steps=1))
    assert trained.model.statistics.counts.tolist() == [4, 4]
    assert (trained.validation.total, trained.test.total) == ({"a": 3, "b": 3}, {"a": 2, "b": 2})
