"""The tables, JSON and plot of `bench speed`.

The JSON has `format_version`, `setup`, `machine` and `results`. Each result has:

- `backbone`, `size`, `method`, `engine`, `case`, `batch_size`, `device` and `reference`, which name the row. `engine`
  is `plain`, `tuned` or `runner`, and `case` is `batch`, `all-new` or `camera`.
- `step_ms`, for one batch, with any learning that is done in line.
- `fps` and `round_fps`, with smoothing and the rest of the loop: the median, and each round's.
- `latency_p50_ms` and `latency_p99_ms`, from a frame's arrival to its label.
- `frames` and `learnt`, the frames seen and those learnt from.
- `peak_resident_mb`, and `peak_gpu_mb`, which is torch's peak allocation on CUDA and leaves out ONNX Runtime's.
- `startup_s`, from reading the model file to the first label, with Python's imports done and the ONNX exports cached.
- With `--source`, `stages_ms` for one frame: `decode`, `preprocess`, `predict`, `learn` and `write`. The first two
  overlap with the rest. `tent` and `unidg` learn within `predict`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from edgeunidg.bench.plots import bars
from edgeunidg.bench.speed.rounds import Result
from edgeunidg.bench.tables import escape, markdown
from edgeunidg.files import write_whole

FORMAT_VERSION = 1
FILES = ("results.md", "speed.png")
_STAGES = ("decode", "preprocess", "predict", "learn", "write")
_CASES = {"all-new": ", all new", "camera": ", camera"}

Table = tuple[Sequence[str], list[list[str]]]


def tables(results: Sequence[Result]) -> list[Table]:
    tent = next((r.fps for r in results if (r.method, r.engine) == ("tent", "plain")), None)
    header = ("Method", "Step ms", "fps", "x TENT", "p50", "p99", "Learnt", "MB", "Start s")
    rows = [
        [
            _name(r),
            _number(r.step_ms),
            f"{r.fps:.0f}",
            f"{r.fps / tent:.2f}" if tent and r.case != "camera" else "",
            _number(r.latency_p50_ms),
            _number(r.latency_p99_ms),
            f"{r.learnt / r.frames:.0%}",
            f"{r.peak_gpu_mb or r.peak_resident_mb:.0f}",
            f"{r.startup_s:.1f}",
        ]
        for r in results
    ]
    stages = [[_name(r), *(_number(r.stages_ms[name]) for name in _STAGES)] for r in results if r.stages_ms]
    return [(header, rows), *([(("ms a frame", *map(str.title, _STAGES)), stages)] if stages else [])]


def caption(results: Sequence[Result], machine: dict[str, Any]) -> list[str]:
    first, last = results[0], [r for r in results if r.engine != "runner"][-1]
    references = ", ".join(dict.fromkeys(r.reference for r in results if r.reference != "not used")) or "not used"
    return [
        f"{first.backbone}, {first.size[1]} x {first.size[0]} px, batch {first.batch_size}. "
        f"Tuned: {last.device}. Reference: {references}.",
        "p50 and p99 are a frame's latency in ms. MB is the peak "
        + ("on the GPU, but the runner's is resident." if last.peak_gpu_mb else "resident."),
        ", ".join(f"{name} {value}" for name, value in machine.items()),
    ]


def write_report(
    results: Sequence[Result], setup: dict[str, Any], machine: dict[str, Any], folder: Path, json_file: Path
) -> None:
    document = {"format_version": FORMAT_VERSION, "setup": setup, "machine": machine}
    write_whole(json_file, json.dumps(document | {"results": list(map(asdict, results))}, indent=1))
    lines = caption(results, machine)
    text, plot = (folder / name for name in FILES)
    write_whole(text, "\n".join([*(markdown(*table) for table in tables(results)), *(f"{escape(x)}\n" for x in lines)]))
    panels = {
        "Frames a second": [(_name(r), r.method, r.fps) for r in results if r.case != "camera"],
        "Median latency, ms": [
            (_name(r), r.method, r.latency_p50_ms) for r in results if r.case == "camera" and r.latency_p50_ms
        ],
    }
    bars({label: rows for label, rows in panels.items() if rows}, lines[0], plot)


def _name(result: Result) -> str:
    engine = f" {result.engine}" if result.method in ("none", "tent") else ""
    return ("runner" if result.engine == "runner" else result.method + engine) + _CASES.get(result.case, "")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
