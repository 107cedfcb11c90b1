"""Each of the paper's backbones through train, adapt and export, at 224 px with random weights.

This takes 16 GB and a quarter of an hour, so it runs only by name: `pytest tests/backbones.py`.
"""

import subprocess

import pytest
from helpers import command, write_domains

from edgeunidg.models.backbones import BACKBONES


@pytest.mark.timeout(0)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_train_adapt_export(tmp_path, backbone):
    def run(*arguments):
        result = subprocess.run(command(*arguments), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stderr

    data, model = write_domains(tmp_path / "data", ["a", "b"]), tmp_path / "model.safetensors"
    for image in data.glob("*/*/[3-9].png"):
        image.unlink()
    recipe = ["--backbone", backbone, "--no-pretrained", "--trainer", "miro", "--size", 224, "--steps", 2]
    run("train", "--data", data, "--holdout", "b", *recipe, "--batch-size", 2, "--out", model)
    method = ["--method", "unidg", "--batch-size", 3, "--reference", "torch"]
    assert "Adaptation steps: 2" in run("stream", "--source", data / "b", "--model", model, *method)
    assert run("export", "--model", model, "--out", tmp_path).count("Largest error") == 2
    for file in (model, *tmp_path.glob("*.onnx")):
        file.unlink()
