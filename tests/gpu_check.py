"""Tries the CUDA path on this machine, and writes one report. It needs no data and no network.

    make gpu-check

Each part runs in a process of its own with a limit on its time, so that a crash, a hang or Ctrl-C still gives a report.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from busy_site import COLUMNS, play_everything
from helpers import ROOT, command, make_scene

import edgeunidg
from edgeunidg.backends.devices import choose_device
from edgeunidg.bench.machine import describe_machine
from edgeunidg.bench.tables import markdown
from edgeunidg.files import write_whole

SECONDS = 870
METHODS = ("none", "tent", "unidg", "unidg-live")
SETTINGS = {"default": {}, "plain": {"mixed_precision": False, "graphs": False, "reference": "torch"}}
LEAST_AGREEMENT = 0.95
INTERRUPTED = "interrupted"


def compare_labels(device):
    """On the tests' video of digits in rising fog. Returns whether every row agrees with the CPU."""
    rows, agreements = [], []
    with tempfile.TemporaryDirectory() as folder:
        scene = make_scene(Path(folder))

        def play(method, **options):
            stream = edgeunidg.stream(scene.video, scene.model, method=method, **options)
            return stream, [prediction.label for prediction in stream]

        def share(labels, others):
            return sum(a == b for a, b in zip(labels, others, strict=True)) / len(labels)

        for method in METHODS:
            expected = play(method, device="cpu")[1]
            for options in SETTINGS.values():
                stream, labels = play(method, device=device, **options)
                agreements.append(share(labels, expected))
                figures = (agreements[-1], share(labels, scene.truth), share(expected, scene.truth))
                rows.append([method, stream.device, stream.reference, *(f"{figure:.1%}" for figure in figures)])
    sys.stdout.write(markdown(["Method", "Device", "Reference", "Same label", "Accuracy", "On the CPU"], rows))
    return min(agreements) >= LEAST_AGREEMENT


def play_site(device):
    """It raises whatever goes wrong."""
    with tempfile.TemporaryDirectory() as name:
        scene, folder = make_scene(Path(name)), Path(name)
        edgeunidg.export(scene.model, folder / "export")
        rows, sentences = play_everything(scene, folder, device, folder / "export")
    sys.stdout.write("\n".join([markdown(COLUMNS, rows), *sentences]))
    return device == "cpu" or all("CUDA graphs" in row[1] for row in rows if row[0] != "runner")


def run(arguments, seconds):
    """Its verdict, and all that it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(arguments, cwd=ROOT, start_new_session=True, **pipes) as process:
        try:
            output = process.communicate(timeout=seconds)[0]
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as error:
            os.killpg(process.pid, signal.SIGKILL)
            return INTERRUPTED if isinstance(error, KeyboardInterrupt) else "out of time", process.communicate()[0]
    return "failed" if process.returncode else "passed", output


def headlines(path):
    results = {(r["method"], r["engine"], r["case"]): r for r in json.loads(path.read_text())["results"]}
    ratio = results["unidg", "tuned", "batch"]["fps"] / results["tent", "plain", "batch"]["fps"]
    latency = results["unidg-live", "tuned", "camera"]["latency_p99_ms"]
    live = "took no step on a camera" if latency is None else f"takes up to {latency:.2f} ms a frame while it learns"
    return f"`unidg` runs at {ratio:.2f} times plain TENT's frame rate. `unidg-live` {live}.\n"


def check(device, folder):
    """Returns the report, and whether every part passed. What time a part leaves goes to the next."""
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "cuda"]
    rehearsal = ["--pretend-gpu", "--ignore", "tests/test_real_data.py"] * (device == "cpu")
    parts = {
        "Doctor": (command("doctor"), 90),
        "Labels": ([sys.executable, __file__, "--only", "labels", "--device", device], 210),
        "Site": ([sys.executable, __file__, "--only", "site", "--device", device], 450),
        "Speed": (command("bench", "--device", device, "--rounds", 3, "--out", folder), 660),
        "Tests": (pytest + rehearsal, SECONDS),
    }
    rows, sections, started = [], [], time.monotonic()
    for name, (arguments, deadline) in parts.items():
        began = time.monotonic()
        verdict, output = run(arguments, max(1, started + deadline - began))
        rows.append([name, verdict, f"{time.monotonic() - began:.0f}"])
        sections.append(f"## {name}\n\n```\n{output.strip()}\n```\n")
        sys.stderr.write("{}: {}, in {} s\n".format(*rows[-1]))
        if verdict == INTERRUPTED:
            break
    machine = ", ".join(f"{name} {value}" for name, value in describe_machine().items())
    figures = [headlines(folder / "results.json")] if (folder / "results.json").exists() else []
    report = [f"# GPU check on {device}\n", f"{machine}\n", markdown(["Part", "Result", "Seconds"], rows), *figures]
    return "\n".join(report + sections), all(verdict == "passed" for _, verdict, _ in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses it, with the tests on a pretend GPU")
    parser.add_argument("--out", type=Path, default=ROOT / "runs/gpu-check.md")
    parser.add_argument("--only", choices=["labels", "site"], help="run this part here, and print its table")
    options = parser.parse_args()
    if options.only:
        sys.exit(not {"labels": compare_labels, "site": play_site}[options.only](options.device))
    try:
        choose_device(options.device)
    except edgeunidg.UserError as error:
        parser.exit(2, f"{error}\n")
    with tempfile.TemporaryDirectory() as folder:
        report, passed = check(options.device, Path(folder))
    write_whole(options.out, report)
    parser.exit(not passed, f"Wrote {options.out}.\n")


if __name__ == "__main__":
    main()
