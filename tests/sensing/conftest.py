import cv2
import pytest
from helpers import read_video, records
from meters import REGIONS, SIDE
from PIL import Image


@pytest.fixture(scope="session")
def wheels(scene):
    """Five different digits, and more after them."""
    frames = read_video(scene.video)[5:200:10]
    return [cv2.resize(x, (SIDE, SIDE)) for x in dict(zip(scene.truth[5:200:10], frames, strict=True)).values()]


@pytest.fixture
def site(cli, exported, tmp_path):
    """Streams a camera's snapshots of five wheels. Gives each frame's records, and the events of the view."""

    def run(pictures, *options, regions=REGIONS):
        (folder := tmp_path / f"frames-{len(list(tmp_path.iterdir()))}").mkdir()
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{number}.jpg", quality=92)
        (file := tmp_path / "site.toml").write_text(regions)
        found = records(
            cli("stream", "--config", file, "--source", folder, "--model", exported, "--out=-", *options).out
        )
        frames = [[x for x in found if "label" in x and x["frame"] == number] for number in range(len(pictures))]
        return frames, [x for x in found if x.get("event", "").startswith(("view", "resolution"))]

    return run
