import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import torch
from helpers import timm_folder, write_image

STREAM = "stream --out old.jsonl --video old.mp4 --model model --source"
TRAIN = "train --out model --backbone test_resnet --no-pretrained --size 32 --steps 2 --data"
CASES = {
    f"{STREAM} missing.mp4": "does not exist",
    f"{STREAM} ''": "source is empty",
    f"{STREAM} {'x' * 300}": "does not exist",
    f"{STREAM} empty": "no images",
    f"{STREAM} 'empty/*.jpg'": "no images",
    f"{STREAM} empty.txt": "no images",
    f"{STREAM} junk.png": "no readable image",
    f"{STREAM} junk.mp4": "can be decoded",
    f"{STREAM} 97": "No camera",
    f"{STREAM} /dev/video97": "No camera",
    f"{STREAM} ftp://127.0.0.1/a": "no kind of camera",
    f"{STREAM} rtsp://": "has no host",
    f"{STREAM} csi://x": "sensor's number",
    f"{STREAM} data --decoder vlc": "Unknown decoder",
    f"{STREAM} data --crop 1,2,3": "left,top,width,height",
    f"{STREAM} data --crop 0.5,0,0.6,1": "outside the frame",
    f"{STREAM} data --max-fps 0": "above 0",
    f"{STREAM} data --min-confidence 80": "from 0 to 1",
    f"{STREAM} data --max-file-size -1": "cannot be negative",
    f"{STREAM} data --freeze": "Give --state too",
    f"{STREAM} data --freeze --state empty": "no state to freeze",
    f"{STREAM} data --state junk.png": "Cannot write",
    f"{STREAM} data --state s --save-every 0": "between saves",
    f"{STREAM} data --serve http": "Give a port",
    f"{STREAM} data --serve 0.0.0.0:0": "Set a token",
    f"{STREAM} data --mqtt http://127.0.0.1": "no broker's address",
    f"{STREAM} data --mqtt 127.0.0.1:1 --mqtt-topic 'a/#'": "cannot be a topic",
    f"{STREAM} data --config junk.png": "is not TOML",
    "state show nowhere": "not a folder",
    "export --model model --state empty --out onnx": "no saved state",
    "capture --source data --out junk.png": "Cannot write",
    f"{STREAM} data --method tnet": "Did you mean 'tent'",
    f"{STREAM} data --model junk.png": "damaged",
    f"{STREAM} data --model nowhere": "does not exist",
    f"{STREAM} data --model timm": "edgeunidg import",
    f"{STREAM} data --model timm/model.safetensors": "not an edgeunidg model",
    f"{STREAM} data --device tpu": "Unknown device",
    f"{STREAM} data --reference openvino": "Unknown reference",
    f"{STREAM} data --reference tensorrt --device cpu": "needs a CUDA device",
    f"{STREAM} data --adapt-budget 0": "share above 0",
    f"{STREAM} data --adapt-budget nan": "share above 0",
    f"{STREAM} data --adapt-budget 50": "up to 1",
    f"{STREAM} data --learn-batch 4": "8 to 128",
    f"{STREAM} data --gradients some": "Choose from all, norm, none",
    "bench --backbone resnet81": "Did you mean",
    "bench --model model --size 64": "has its own size",
    "bench --model model --json model": "also uses that file",
    "bench --json runs/speed/results.md": "also uses that file",
    "bench --model model --methods tnet": "Did you mean 'tent'",
    "bench speed --source junk.mp4": "can be decoded",
    "bench speed --out junk.png": "Cannot write",
    "bench memory --model junk.png": "damaged",
    f"{STREAM} data --max-frames 0": "1 or more",
    f"{STREAM} data --batch-size 0": "batch size",
    f"{STREAM} data --lr nan": "learning rate",
    f"{STREAM} data --labels missing.csv": "Cannot read missing.csv",
    f"{STREAM} data --labels data": "not a class of the model",
    f"{STREAM} data --labels labels.csv --out labels.csv": "also uses that file",
    f"{STREAM} video.mp4 --video ./video.mp4": "also uses that file",
    f"{STREAM} data --out junk.png/r.jsonl": "Cannot write",
    f"{STREAM} data --out r.xlsx": ".jsonl or .csv",
    f"{STREAM} data --video v.gif": ".mp4",
    f"{TRAIN} missing": "does not exist",
    f"{TRAIN} empty": "no images",
    f"{TRAIN} data/a": "inside class folders",
    f"{TRAIN} one": "only one class",
    f"{TRAIN} data --holdout a": "two domains",
    f"{TRAIN} data --backbone resnet81": "Did you mean",
    f"{TRAIN} data --backbone resnet18.nope": "Unknown backbone",
    f"{TRAIN} data --group '('": "not a regular expression",
    f"{TRAIN} data --group zzz": "does not match",
    f"{TRAIN} data --group png": "Nothing is left to validate on",
    f"{TRAIN} data --steps 0": "at least 1 step",
    f"{TRAIN} data --lr 1e30": "diverged",
    f"{TRAIN} data --out empty": "it is a folder",
    f"{TRAIN} data --probe": "in one pass",
    f"{TRAIN} data --unlabelled data": "Give --teacher",
    f"{TRAIN} data --teacher nowhere": "does not exist",
    f"{TRAIN} data --layout flat": "Unknown layout",
    f"{STREAM} data --teacher model": "Give --state",
    f"{STREAM} data --teacher-budget 0": "share above 0",
    f"{STREAM} video.mp4 --follow": "none of those",
    "import model --out new": "an edgeunidg model already",
    "import timm --out timm/model.safetensors": "also uses that file",
    "import timm --data data --out model": "No class folder",
    "import timm --holdout a --out model": "Give --data",
    "import empty --out model": "not a timm folder",
    "export --model junk.png --out empty": "damaged",
    "export --model model --out junk.png": "Cannot write",
    "demo --out junk.png": "Cannot write",
}
if not torch.cuda.is_available():
    CASES |= {f"{command} data --device cuda": "--device cpu" for command in (STREAM, TRAIN)}
if sys.platform == "linux":
    CASES[f"{STREAM} data --show"] = "no display"


@pytest.mark.parametrize(("command", "message"), CASES.items(), ids=lambda text: text[-30:])
def test_exits_2_with_the_cause_and_changes_no_file(cli, scene, tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    for variable in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(variable, raising=False)
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty.txt").touch()
    for name in ("old.jsonl", "old.mp4", "junk.png", "junk.mp4"):
        (tmp_path / name).write_text("precious")
    for name in ("data/a/1.png", "data/a/2.png", "data/b/1.png", "data/b/2.png", "one/a/1.png"):
        write_image(tmp_path / name)
    for name, original in {"model": scene.model_file, "video.mp4": scene.video, "labels.csv": scene.labels}.items():
        shutil.copy(original, name)
    timm_folder(tmp_path / "timm")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = files()
    output = cli(*shlex.split(command), status=2)
    *found, last = output.err.splitlines()
    assert message in last and last.startswith("Error: ") and not output.out
    assert all(re.match("Found |Read |Exporting |timm has |Warning: ", line) for line in found)
    assert files() == before


def test_no_hub(scene, tmp_path):
    env = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-m", "edgeunidg", "stream", "--source", scene.video]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    notice, error = result.stderr.splitlines()
    assert result.returncode == 2 and "the labels are ImageNet's" in notice
    assert "Hugging Face hub" in error and "--model" in error


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named(cli, scene, tmp_path):
    (tmp_path / "r.jsonl").symlink_to("/dev/full")
    arguments = ["--source", scene.video, "--model", scene.model_file, "--out", tmp_path / "r.jsonl"]
    assert "No space left" in cli("stream", *arguments, status=2).err
