"""`bench cameras`: the real command beside plain ffmpeg, on the same still camera."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from edgeunidg.bench.cameras.footage import FPS, KEYFRAME_S, Footage, Server
from edgeunidg.bench.machine import describe_machine
from edgeunidg.bench.tables import Table
from edgeunidg.errors import UserError
from edgeunidg.files import write_whole

FORMAT_VERSION = 1
_WARMING_S, _SPARE_S, _START_S = 5, 3, 120


@dataclass(frozen=True)
class Case:
    footage: Footage
    max_fps: float | None = None


_GRAINY = Footage(1080, "libx264", "crf=23", 2, clock=True)
_CONSTANT = Footage(1080, "libx264", "bitrate=4000:vbv-maxrate=4000:vbv-bufsize=4000:nal-hrd=cbr", 2, clock=True)
CASES = {
    "clean": Case(Footage(1080, "libx264", "qp=38", 1, clock=False)),
    "clock": Case(Footage(1080, "libx264", "qp=38", 1, clock=True)),
    "grainy": Case(_GRAINY),
    "site": Case(_GRAINY, max_fps=5),  # as `start` sets up a new one
    "keyframes": Case(_GRAINY, max_fps=1 / KEYFRAME_S),
    "constant": Case(_CONSTANT),
    "h265": Case(Footage(1080, "libx265", "crf=23", 2, clock=True)),
    "4k": Case(Footage(2160, "libx264", "crf=23", 2, clock=True)),
}


@dataclass(frozen=True)
class Cost:
    case: str
    kilobits_a_second: float
    ffmpeg_cores: float
    cores: float
    """CPU seconds a second, of all our processes."""
    peak_resident_mb: float
    """Their sum, read ten times a second."""
    labels_a_second: float
    cameras_on_two_cores: int
    """Worked out from `cores`."""


def footage_of(name: str, seconds: int, folder: Path) -> Path:
    """It is kept in the folder. It is long enough to be played only once, as noise that recurs means `stuck`."""
    footage, length = CASES[name].footage, _WARMING_S + seconds + _SPARE_S
    first = next(other for other, case in CASES.items() if case.footage == footage)
    if not (video := folder / f"{first}-{length}s.ts").exists():
        folder.mkdir(parents=True, exist_ok=True)
        footage.write(unfinished := video.with_suffix(".part"), length)
        unfinished.replace(video)
    return video


def measure(name: str, video: Path, model: Path, seconds: int) -> Cost:
    with TemporaryDirectory() as scratch, closing(Server(video)) as camera:
        records, log = Path(scratch, "records.jsonl"), Path(scratch, "log")
        command = [sys.executable, "-m", "edgeunidg", "stream", "--source", camera.url, "--model", model]
        limit = ["--max-fps", CASES[name].max_fps] if CASES[name].max_fps else []
        with _running([*command, "--out", records, *limit], log) as ours:
            _await_labels(ours, records, log)
            with _running(["ffmpeg", "-nostdin", "-i", camera.url, "-f", "null", "-"], log) as plain:
                peak = _watch(ours, _WARMING_S - 1, log)
                before = _cpu_seconds(ours), _cpu_seconds(plain), _labels(records), time.monotonic()
                peak = max(peak, _watch(ours, seconds, log))
                after = _cpu_seconds(ours), _cpu_seconds(plain), _labels(records), time.monotonic()
                if plain.poll() is not None or '"outage"' in records.read_text():
                    raise UserError(f"The camera `{name}` was lost during the measurement. Try an idle machine.")
    used, ffmpeg_used, labels, took = (late - early for early, late in zip(before, after, strict=True))
    kilobits = 8e-3 * FPS * video.stat().st_size / len(camera.frames)
    return Cost(name, kilobits, ffmpeg_used / took, used / took, peak / 1e6, labels / took, math.floor(2 * took / used))


@contextmanager
def _running(command: Sequence[object], log: Path) -> Iterator[psutil.Popen]:
    with (
        log.open("a") as file,
        psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.terminate()


def _await_labels(process: psutil.Popen, records: Path, log: Path) -> None:
    deadline = time.monotonic() + _START_S
    while not _labels(records):
        if time.monotonic() > deadline:
            raise UserError(f"`stream` gave no label in {_START_S} s.")
        _watch(process, 0.1, log)


def _watch(process: psutil.Popen, seconds: float, log: Path) -> int:
    """The most memory that it and its children hold meanwhile."""
    peak, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        if process.poll() is not None:
            raise UserError(f"`stream` stopped early. {log.read_text().strip().rpartition(chr(10))[2]}")
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(member.memory_info().rss for member in _family(process)))
        time.sleep(0.1)
    return peak


def _family(process: psutil.Process) -> list[psutil.Process]:
    return [process, *process.children(recursive=True)]


def _cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(member.cpu_times()[:4]) for member in _family(process))


def _labels(records: Path) -> int:
    return records.read_text().count('"latency_ms"') if records.exists() else 0


def table(costs: Sequence[Cost]) -> Table:
    header = ("Camera", "kbit/s", "ffmpeg, cores", "Ours, cores", "Against ffmpeg", "MB", "Labels/s", "On two cores")
    rows = [
        (
            cost.case,
            f"{cost.kilobits_a_second:.0f}",
            f"{cost.ffmpeg_cores:.3f}",
            f"{cost.cores:.3f}",
            f"{cost.cores / cost.ffmpeg_cores:.2f}",
            f"{cost.peak_resident_mb:.0f}",
            f"{cost.labels_a_second:.1f}",
            str(cost.cameras_on_two_cores),
        )
        for cost in costs
    ]
    note = f"At {FPS} fps, with a keyframe every {KEYFRAME_S} s. The last column is worked out from one camera's cost."
    return Table("What a still camera costs", note, header, rows)


def write_report(costs: Sequence[Cost], setup: dict[str, Any], file: Path) -> None:
    version = subprocess.run(["ffmpeg", "-version"], capture_output=True, text=True).stdout.split()[2]
    document = {
        "format_version": FORMAT_VERSION,
        "setup": setup | {"fps": FPS, "keyframe_s": KEYFRAME_S},
        "machine": describe_machine() | {"ffmpeg": version},
        "results": [asdict(cost) | asdict(CASES[cost.case]) for cost in costs],
    }
    write_whole(file, json.dumps(document, indent=1))
