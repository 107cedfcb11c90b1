"""Runs `edgeunidg stream` on a real RTSP server, with outages and kills, and reports how it bore them.

    python tests/soak.py --model MODEL --video VIDEO

Outages take turns: the server is killed, and comes back at another resolution; or it is frozen with its connections
open. The kills come last, so that the first two thirds show the memory of one process.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import psutil
import rig

from edgeunidg.bench.machine import describe_machine
from edgeunidg.bench.tables import markdown
from edgeunidg.state.folder import StateFolder

SIZES = ("640x360", "960x540")
SAVE_EVERY = 20


def footprint(run):
    """Megabytes, threads and file handles, with the camera's process, as the least of a few looks."""
    looks = []
    for _ in range(10):
        with suppress(psutil.NoSuchProcess):
            family = [(p.memory_info().rss >> 20, p.num_threads(), p.num_fds()) for p in (run, *run.children())]
            looks.append([sum(column) for column in zip(*family, strict=True)])
        time.sleep(0.2)
    return [min(column) for column in zip(*looks, strict=True)]


def next_prediction(run):
    """Seconds until a frame that arrived after this call has been predicted."""
    started, seen = time.time(), len(run.records)
    run.until(lambda: any("label" in r and r["time"] > started for r in run.records[seen:]))
    return time.time() - started


def soak(options, folder):
    rng, state, runs = random.Random(0), StateFolder(folder / "state"), []
    outages, kills, slot = [], [], 60 * options.minutes / (options.outages + options.kills)

    def start():
        runs.append(rig.Running("--source", camera.url, "--model", options.model, "--state", state.path, *arguments))
        return runs[-1]

    arguments = ["--out", "-", "--video", folder / "v.mp4", "--max-file-size", 20, "--serve", 0, "--max-fps", 10]
    arguments += ["--save-every", SAVE_EVERY]
    with closing(rig.RtspCamera(options.video, folder / "camera", keyframes=30)) as camera:
        try:
            for size in SIZES:
                camera.prepare(size)
            camera.start(size := SIZES[0])
            next_prediction(run := start())
            began = time.time()
            for number in range(options.outages):
                time.sleep(max(0, began + (number + 0.5) * slot - time.time()))
                before, frozen = footprint(run), number % 2
                camera.freeze() if frozen else camera.stop()
                seen, down = len(run.records), time.time()
                time.sleep(rng.uniform(7, max(8, slot / 3)))
                during = run.records[seen:]
                assert [r["event"] for r in during if r.get("event") == "outage"] == ["outage"]
                assert not [r for r in during if "label" in r and r["time"] > down + 1]
                returned, was = time.time(), size
                camera.thaw() if frozen else camera.start(size := SIZES[size == SIZES[0]], at=rng.randrange(200))
                next_prediction(run)
                times = (down - began) / 60, returned - down, time.time() - returned
                outages.append([*times, "frozen" if frozen else "killed", was, *before])
            for number in range(options.outages, options.outages + options.kills):
                time.sleep(max(0, began + (number + rng.uniform(0.3, 0.7)) * slot - time.time()))
                save = state.newest()
                run.end(signal.SIGKILL)
                killed, run = time.time(), start()
                resumed = int(run.said("Resuming from").split(" after ")[1].split()[0])
                next_prediction(run)
                kills.append([int(save.tensors["adapter.steps"]), resumed, killed - save.time, time.time() - killed])
            time.sleep(max(0, began + 60 * options.minutes - time.time()))
            assert run.end() == 0
        finally:
            for run in runs:
                run.end(signal.SIGKILL)
    assert not list(state.path.glob("damaged*")) and rig.PASSWORD[-3:] not in str([(r.log, r.records) for r in runs])
    return outages, kills, sum(len(run.predictions) for run in runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--model", "--video"):
        parser.add_argument(name, type=Path, required=True)
    for name, default in {"--minutes": 30, "--outages": 20, "--kills": 5}.items():
        parser.add_argument(name, type=int, default=default)
    with tempfile.TemporaryDirectory() as folder:
        outages, kills, frames = soak(parser.parse_args(), Path(folder))

    def table(header, rows):
        return markdown(header, [[f"{x:.1f}" if isinstance(x, float) else str(x) for x in row] for row in rows])

    recoveries = [row[2] for row in outages]
    parts = [
        table(["Minute", "Down, s", "Recovery, s", "Server", "Size before", "MB", "Threads", "Handles"], outages),
        table(["Steps saved", "Steps resumed", "Age of the save, s", "Kill to next label, less imports, s"], kills),
        f"{frames} frames. Recovery: median {median(recoveries):.1f} s, worst {max(recoveries):.1f} s.",
        f"{describe_machine()}\n",
    ]
    sys.stdout.write("\n".join(parts))
    sys.exit(max(recoveries) > 5 or any(resumed < saved for saved, resumed, *_ in kills))


if __name__ == "__main__":
    main()
