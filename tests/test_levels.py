"""Pictures that use a narrow part of 16 bits, or floats, as a thermal camera's do."""

from contextlib import closing

import numpy as np
import pytest
import rig
from helpers import FIXTURES, labelled
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import edgeunidg
from edgeunidg.pictures.decoding import read_image, to_rgb
from edgeunidg.pictures.levels import Scale, fitting_levels
from edgeunidg.streams.sources.opening import open_source
from edgeunidg.teaching.pictures import Picture

KINDS = {
    "raw14.png": ((7800, 8400), lambda grey: np.rint(7800 + 600 / 255 * grey).astype(np.uint16)),
    "celsius.tif": ((-15, 2), lambda grey: (-15 + 17 / 255 * grey).astype(np.float32)),
}


@pytest.fixture(scope="module")
def greys(scene):
    files = [min((scene.data / digit).iterdir()) for digit in "0123456789"]
    return [np.asarray(Image.open(file).convert("L")) for file in files]


def saved(folder, name, arrays):
    folder.mkdir(parents=True)
    for number, array in enumerate(arrays):
        Image.fromarray(array).save(folder / f"{number}-{name}")
    return folder


@pytest.mark.parametrize("name", KINDS)
def test_the_range_is_named_once_and_gives_the_labels_of_eight_bits(scene, exported, greys, tmp_path, name, caplog):
    levels, deepened = KINDS[name]
    narrow = saved(tmp_path / "narrow", name, map(deepened, greys))

    def play(source, **options):
        return [(p.label, p.confidence) for p in edgeunidg.stream(source, exported, method="none", **options)]

    assert play(narrow, levels=levels) == play(saved(tmp_path / "eight", "a.png", greys))
    assert "--levels" not in caplog.text
    play(narrow)
    low, high = map(float, caplog.text.partition("--levels ")[2].split(",")[:2])
    assert levels[0] <= low < high <= levels[1] and caplog.text.count("--levels") == 1


def test_a_model_keeps_its_levels_and_tells_warm_from_cold(tmp_path, backbone):
    """The classes differ in nothing but their temperature."""
    rng = np.random.default_rng(0)

    def pictures(kelvin, count):
        patches = rng.normal(100 * kelvin, 40, (count, 4, 4)).astype(np.uint16)
        return patches.repeat(8, 1).repeat(8, 2)

    for name, kelvin in (("cold", 293), ("warm", 296)):
        saved(tmp_path / "data" / name, "a.png", pictures(kelvin, 12))
    recipe = edgeunidg.Recipe(backbone=backbone, size=32, probe=True)
    edgeunidg.save_model(edgeunidg.train(tmp_path / "data", recipe).model, file := tmp_path / "m.safetensors")
    black, white = edgeunidg.load_model(file).resize.levels
    assert 29100 < black < 29300 and 29600 < white < 29800

    unseen, options = [*pictures(293, 4), *pictures(296, 4)], {"method": "none", "smooth": False, "reference": "torch"}
    streamed = list(edgeunidg.stream(saved(tmp_path / "new", "a.png", unseen), file, **options))
    assert [p.label for p in streamed] == ["cold"] * 4 + ["warm"] * 4
    with edgeunidg.Predictor(file, **options) as predictor:
        assert np.array_equal(predictor.predict(Image.fromarray(unseen[0])).frame.image, streamed[0].frame.image)


def test_every_way_in_gives_the_same_picture(greys, tmp_path):
    levels, deepened = KINDS["celsius.tif"]
    exif, pages = Image.Exif(), [Image.fromarray(deepened(grey)) for grey in greys[:2]]
    exif[0x0112] = 3
    pages[0].save(file := tmp_path / "a.tif", exif=exif)
    pages[0].save(tmp_path / "pages.tif", exif=exif, save_all=True, append_images=pages[1:])
    found = [Picture.read(file, Scale(levels)).image, Picture.uploaded("a", file.read_bytes(), Scale(levels), 0).image]
    for given_source in (file, tmp_path / "pages.tif", [Image.open(file)]):
        with closing(open_source(given_source)) as source, closing(source.read(np.asarray)) as samples:
            source.scale.levels = levels
            found.append(next(samples).frame.image)
    assert all(np.array_equal(image, np.dstack([greys[0][::-1, ::-1]] * 3)) for image in found)


def test_so_does_a_video_of_16_bits(greys, tmp_path):
    levels, deepened = KINDS["raw14.png"]
    saved(tmp_path / "a", "a.png", map(deepened, greys[:2]))
    rig.ffmpeg("-i", tmp_path / "a/%d-a.png", "-c:v", "ffv1", video := tmp_path / "a.mkv")
    with closing(open_source(video)) as source:
        source.scale.levels = levels
        assert np.array_equal([sample.frame.image[..., 0] for sample in source.read(np.asarray)], greys[:2])


@given(st.integers(0, 999))
def test_without_levels_pictures_are_read_as_released_models_saw_them(seed):
    rng = np.random.default_rng(seed)
    deep, unit = rng.integers(65536, size=(9, 9)).astype(np.uint16), rng.uniform(-0.1, 1, (9, 9)).astype(np.float32)
    assert np.array_equal(to_rgb(Image.fromarray(deep))[..., 0], np.rint(deep / 257))
    assert np.array_equal(to_rgb(Image.fromarray(unit))[..., 0], np.rint(255 * unit.clip(0, 1)))
    assert np.array_equal(to_rgb(image := Image.fromarray(300 * unit)), image.convert("RGB"))


def test_dead_pixels_do_not_widen_the_levels_and_a_wide_range_stays_whole():
    picture = np.tile(np.array([7800, 7800, 7800, 8400, 8400, 8400], np.uint16), (4, 2))
    picture[1, 1], picture[2, 4] = 65535, 0
    assert fitting_levels([picture]) == (7800, 8400)
    assert fitting_levels([picture, 7 * picture[:1]]) == (0, 65535)
    assert fitting_levels([np.array([[np.nan, 20.5]]), np.array([[np.inf, 0.5]])]) == (0.5, 20.5)


def test_pictures_outside_the_levels_are_named():
    assert "from 9000 to 9000" in Scale((7800, 8400)).misfit(np.full((4, 4), 9000, np.uint16))
    assert not Scale((7800, 8400)).misfit(np.full((4, 4), 7810, np.uint16))


def test_the_command_line_teaches_none_that_it_would_crush(cli, greys, tmp_path):
    folder = saved(tmp_path / "a", "a.png", [KINDS["raw14.png"][1](greys[0])])
    teach = "teach", folder, "--label", "warm", "--state", tmp_path / "state"
    assert "--levels" in cli(*teach, status=2).err
    cli(*teach, "--levels", "7800,8400")
    assert np.array_equal(read_image(next(tmp_path.glob("state/examples/warm/*")))[..., 0], greys[0])


def test_stored_levels_open_and_a_camera_s_models_must_agree(cli, greys, tmp_path):
    old, new = (edgeunidg.load_model(FIXTURES / f"model-v{version}.safetensors") for version in (1, 2))
    assert (old.resize.levels, new.resize.levels) == (None, (7800, 8400))
    source = saved(tmp_path / "a", "a.png", [KINDS["raw14.png"][1](greys[0])])
    (site := tmp_path / "site.toml").write_text(
        f"source = '{source}'\nmethod = 'none'\nreference = 'torch'\nout = '-'\n"
        + "".join(f"[regions.r{n}]\nmodel = '{FIXTURES}/model-v{n}.safetensors'\n" for n in (1, 2))
    )
    assert "different levels" in cli("stream", "--config", site, status=2).err
    assert len(labelled(cli("stream", "--config", site, "--levels", "7800,8400").out)) == 2
