import pytest
from helpers import write_image

from edgeunidg.classes import ClassNames
from edgeunidg.errors import UserError
from edgeunidg.streams.labels import read_labels
from edgeunidg.streams.sources.opening import open_source

CLASSES = ["café", "stop sign", "007"]
EXPECTED = {0: "007", 1: "café", 2: "stop sign"}


@pytest.fixture
def source(tmp_path):
    for name in ("7/a.png", "café/a.png", "Stop_Sign/b.png"):
        write_image(tmp_path / "images" / name)
    return open_source(tmp_path / "images/*/*.png")


def labels(tmp_path, source, content):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(path, source, CLASSES)


@pytest.mark.parametrize(
    "content",
    [
        "frame,label\n0,007\n1,café\n2,stop sign\n",
        "\ufeffMy labels\r\n\r\n Label ; FRAME \r\n7;0\r\n;\r\n Café ;1\r\nstop sign;2.0\r\n;3",
        "frame\tlabel\n0\t7\n1\tcafé\n2\tstop sign".encode("utf-16"),
        "0,007\n1,café\n2,stop sign".encode("cp1252"),
    ],
)
def test_csv_as_people_save_it(tmp_path, source, content):
    assert labels(tmp_path, source, content) == EXPECTED


def by_folder(source, found):
    return {source.paths[index].parent.name: label for index, label in found.items()}


def test_labels_by_path_and_by_folder(tmp_path, source):
    expected = {"7": "007", "café": "café", "Stop_Sign": "stop sign"}
    content = "path,class\nimages/7/a.png,7\ncafé\\a.png,café\nb.png,stop sign\n"
    assert by_folder(source, labels(tmp_path, source, content)) == expected
    assert by_folder(source, read_labels(tmp_path / "images", source, CLASSES)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("frame,label\n0,007\n\n1,stop sing\n", "line 4: 'stop sing'.*Did you mean 'stop sign'"),
        ("frame,label\n1.5,007\n", "line 2: '1.5' is not a frame number"),
        ("frame,label\n1.000,007\n", "not a frame number"),
        ("frame,label\n0,007\n0,café\n", "line 3: frame 0 is already labelled"),
        ("path,label\na.png,007\n", "several images"),
        ("frame,label\n", "labels no frame"),
        ("what,ever\n0,007\n", "no header"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_bad_labels_name_their_cause(tmp_path, source, content, message):
    with pytest.raises(UserError, match=message):
        labels(tmp_path, source, content)


def test_an_ambiguous_spelling_matches_nothing():
    names = ClassNames(["a", "A", "01", "001"])
    assert [names.find(name) for name in ("a", "A", " a", "01", "1")] == [0, 1, None, 2, None]
