"""The headline figures, on the research data in ../shared."""

import csv
import re

import cv2
import numpy as np
import pytest
from helpers import labelled, needs_cuda

import edgeunidg
from edgeunidg.pictures.decoding import read_image


@pytest.fixture(scope="module")
def dusk(shared, tmp_path_factory):
    model = tmp_path_factory.mktemp("gtsrb") / "model.safetensors"
    edgeunidg.save_model(edgeunidg.import_model(shared / "models/gtsrb-day", shared / "data/GTSRB/day"), model)
    video = shared / "data/GTSRB/dusk.mp4"
    return ["stream", "--model", model, "--source", video, "--labels", video.with_suffix(".csv"), "--no-smooth"]


def accuracies(report, score="Accuracy"):
    return [float(figure) for figure in re.search(rf"{score}: ([\d.]+)%, frozen model ([\d.]+)%", report).groups()]


@pytest.mark.parametrize(("frames", "expected", "gain"), [(2000, 76.8, 8), (9330, 74.5, 11)])
@pytest.mark.slow
def test_the_default_beats_the_frozen_model_at_dusk(cli, dusk, frames, expected, gain):
    output = cli(*dusk, "--out", "-", "--device", "cpu", "--max-frames", frames)
    ours, frozen = accuracies(output.err)
    assert len(labelled(output.out)) == frames
    assert frozen == pytest.approx(expected, abs=0.3) and ours >= frozen + gain


@needs_cuda
def test_the_graph_path_agrees_with_the_eager_path_at_dusk(cli, dusk):
    tuned = cli(*dusk, "--device", "cuda").err
    eager = cli(*dusk, "--device", "cuda", "--no-graphs", "--no-mixed-precision").err
    assert "fp16, CUDA graphs" in tuned and "fp32, eager" in eager
    assert accuracies(tuned) == pytest.approx(accuracies(eager), abs=0.5)


@pytest.mark.parametrize(
    "device", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=needs_cuda)]
)
def test_forty_parking_bays_of_another_site_beat_the_frozen_model(cli, shared, tmp_path, device):
    folder = shared / "data/PKLot"
    bays = csv.DictReader((folder / "bays.csv").read_text().splitlines())
    tables = ("[cameras.lot.regions.{region}]\ncrop = '{x},{y},{width},{height}'\n".format(**bay) for bay in bays)
    (tmp_path / "site.toml").write_text("".join(tables))
    files = ["--source", folder / "monday.mp4", "--labels", folder / "monday.csv", "--config", tmp_path / "site.toml"]
    output = cli("stream", *files, "--model", shared / "models/parking.safetensors", "--device", device, "--out", "-")
    ours, frozen = accuracies(output.err)
    assert len({record.get("region") for record in labelled(output.out)} - {None}) == 40
    assert frozen == pytest.approx(88.1, abs=0.5) and ours > frozen - 1
    ours, frozen = accuracies(output.err, "Mean over classes")  # the frozen model finds few free bays
    assert ours > frozen + 5


def test_every_exif_orientation_and_kind_of_png(shared):
    photos = [read_image(path).astype(int) for path in sorted((shared / "data/formats/exif").glob("*.jpg"))]
    assert len(photos) == 8 and all(np.abs(photo - photos[0]).mean() < 8 for photo in photos)
    pngs = sorted((shared / "data/formats/png").glob("*.png"))
    for path in pngs:
        theirs = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        theirs = theirs.reshape(*theirs.shape[:2], -1) / np.iinfo(theirs.dtype).max
        alpha = theirs[..., 3:] if theirs.shape[2] == 4 else 1
        expected = 255 * (theirs[..., :3][..., ::-1] * alpha + 1 - alpha)
        assert np.abs(read_image(path) - expected).max() <= 2, path.name
    assert len(pngs) > 5


def test_jpegs_from_other_encoders(shared):
    jpegs = sorted((shared / "data/formats/jpeg").glob("*.jpg"))
    assert len(jpegs) == 4
    for path in jpegs:
        assert np.abs(read_image(path).astype(int) - read_image(path.with_suffix(".png"))).mean() < 2, path.name
