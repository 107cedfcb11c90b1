import json
import re

import numpy as np
from helpers import lamp, write_video
from PIL import Image

from edgeunidg.bench.sites.cost import measure_cost
from edgeunidg.bench.sites.recordings import class_mean

COLOURS = {"red": (240, 30, 20), "green": (30, 220, 50)}


def test_a_folder_and_a_video_with_regions(cli, backbone, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.choice(list(COLOURS), 90)
    images = [lamp(rng, COLOURS[label]) for label in labels]
    (tmp_path / "lamp").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(tmp_path / f"lamp/{number}.png")
    (tmp_path / "lamp.csv").write_text("path,label\n" + "".join(f"lamp/{i}.png,{x}\n" for i, x in enumerate(labels)))
    write_video(tmp_path / "pair.avi", [np.hstack(images[row : row + 2]) for row in range(0, 90, 2)])
    rows = "".join(f"{i // 2},{'ab'[i % 2]},{label}\n" for i, label in enumerate(rng.permutation(labels)))
    (tmp_path / "pair.csv").write_text(f"frame,region,label\n{rows}")
    (tmp_path / "crops.csv").write_text("Region; X; Y; Width; Height\na ;0;0;32;32\n;;;;\nb;32;0;32;32\n")
    options = ["--regions", tmp_path / "crops.csv", "--backbone", backbone, "--draws", 1, "--no-cost"]
    cli("bench", "sites", tmp_path, *options, "--out", tmp_path / "out")
    true, shuffled = json.loads((tmp_path / "out/sites.json").read_text())["scores"]
    assert true["first"] == true["asked"] == 100 and true["labels"] == 20 and true["frigate_asked"] is not None
    assert max(shuffled["first"], shuffled["asked"]) < 75  # no label reaches the frame that it scores
    assert re.search(r"\| lamp +\| 100.0 ", (tmp_path / "out/sites.md").read_text())
    assert "is no site" in cli("bench", "sites", tmp_path / "out", status=2).err


def test_each_pair_of_class_folders_is_a_site(cli, backbone, tmp_path):
    rng = np.random.default_rng(0)
    for name, colour in (COLOURS | {"ruby": COLOURS["red"]}).items():
        (tmp_path / "lamps" / name).mkdir(parents=True)
        for number in range(45):
            Image.fromarray(lamp(rng, colour)).save(tmp_path / f"lamps/{name}/{number}.png")
    options = ["--backbone", backbone, "--draws", 1, "--no-cost", "--no-frigate", "--out", tmp_path / "out"]
    cli("bench", "sites", tmp_path / "lamps", "--pairs", *options)
    scores = json.loads((tmp_path / "out/sites.json").read_text())["scores"]
    told_apart = {x["site"].rpartition(": ")[2]: x["first"] > 80 for x in scores}
    assert told_apart == {"green and red": True, "green and ruby": True, "red and ruby": False}


def test_the_cost_is_measured_in_a_new_process(hub):
    rng = np.random.default_rng(0)
    cost = measure_cost([(lamp(rng, colour), name) for name, colour in COLOURS.items()], None, many=12)
    assert cost.many == 12 and 0 < cost.label_seconds <= cost.slowest_label_seconds and cost.first_megabytes > 10


def test_a_rare_class_counts_as_much_as_a_common_one():
    assert class_mean(["a"] * 11, ["a"] * 9 + ["b", None]) == 50
