import re

import pytest
from helpers import write_image

from edgeunidg.data.classes import ClassNames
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
        ("", "no header"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_bad_labels_name_their_cause(tmp_path, source, content, message):
    with pytest.raises(UserError, match=message):
        labels(tmp_path, source, content)


def test_an_ambiguous_spelling_matches_nothing():
    names = ClassNames(["a", "A", "01", "001"])
    assert [names.find(name) for name in ("a", "A", " a", "01", "1")] == [0, 1, None, 2, None]


@pytest.mark.parametrize(
    "content",
    [
        "path,label\nC:\\Users\\me\\7\\a.png,7\nC:\\Users\\me\\café\\a.png,café\nC:\\b.png,stop sign",
        "id,choice,image\n1,7,/data/local-files/?d=7/a.png\n2,café,/d/caf%C3%A9/a.png\n3,stop sign,/up/0a1b2c3d-b.png",
        "file_name,label\n7/A.PNG,7\ncafe\u0301/a.png,café\nb.png,stop sign",
        "id,label\n7/a,7\ncafé/a,café\nb,stop sign",
        "filename, 007, café, stop sign\n7/a.png, 1, 0, 0\ncafé/a.png, 0, 1, 0\nb.png, 0, 0, 1",
        "007,café,filename,stop sign,note,\n1,0,7/a.png,0,x,\n0,1,café/a.png,0,,\n0,0,b.png,1,,",
    ],
)
def test_other_tools_tables(tmp_path, source, content, caplog):
    assert by_folder(source, labels(tmp_path, source, content)) == {
        "7": "007",
        "café": "café",
        "Stop_Sign": "stop sign",
    }
    assert not caplog.text


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("path,label\nb.png,7\nc.png,7\nd.png,7", "2 of 3 rows .* such as 'c.png' in line 3"),
        ("path,label\n7/a.png,7\ntrain/b.png,7", "1 of 2 rows .* such as 'train/b.png'"),
        ("frame,label\n1,7\n2,7\n3,7", "1 of 3 rows .* count from 0"),
    ],
)
def test_rows_that_match_nothing_are_counted(tmp_path, source, content, said, caplog):
    labels(tmp_path, source, content)
    assert re.search(said, caplog.text)
