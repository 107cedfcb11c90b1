import pytest
from helpers import read_video


@pytest.fixture(scope="module")
def frames(scene):
    return read_video(scene.video)


@pytest.fixture(params=["file", "export"])
def model(request, scene):
    return scene.model if request.param == "file" else request.getfixturevalue("exported")
