"""What teaching costs in time and memory. It is measured in a new process, as a user would meet it."""

import json
import random
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import unquote

import numpy as np
from PIL import Image

from edgeunidg.bench.machine import peak_resident
from edgeunidg.bench.tables import Table, grouped
from edgeunidg.errors import UserError
from edgeunidg.pictures.augment import FIXED_CAMERA
from edgeunidg.pictures.decoding import read_image
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.teaching.classes import folder_name
from edgeunidg.types import Pixels

_FEW, _MANY, _MORE = 20, 5000, 10  # examples


@dataclass(frozen=True)
class Cost:
    first_seconds: float
    """From making the predictor, through teaching a few examples one by one, to its first label."""
    first_megabytes: float
    many: int
    start_seconds: float
    label_seconds: float
    slowest_label_seconds: float
    longest_gap_seconds: float
    """Between two frames, while those labels are taken."""

    def table(self) -> Table:
        rows = [
            (f"A first model from {_FEW} examples", f"{self.first_seconds:.2f} s"),
            ("The peak memory of that process", f"{self.first_megabytes:.0f} MB"),
            (f"Starting with {self.many} examples", f"{self.start_seconds:.1f} s"),
            (f"One more label, the median of {_MORE}", f"{self.label_seconds:.2f} s"),
            ("The slowest of them", f"{self.slowest_label_seconds:.2f} s"),
            ("The longest wait for a frame meanwhile", f"{self.longest_gap_seconds:.2f} s"),
        ]
        return Table("The cost of teaching", "On the CPU.", ("", "Measured"), rows)


def measure_cost(pictures: Sequence[tuple[Pixels, str]], backbone: str | None, many: int = _MANY) -> Cost:
    """Changed copies of the pictures make up the numbers."""
    rng, classes = random.Random(0), grouped(pictures, lambda picture: picture[1]).values()
    drawn = (rng.choice(own) for own in cycle(classes))
    with TemporaryDirectory() as scratch:
        for part, count in (("few", _FEW), ("many/examples", many), ("more", _MORE)):
            for number, (image, label) in enumerate(islice(drawn, count)):
                path = Path(scratch, part, folder_name(label), f"{number}.png")
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(FIXED_CAMERA(image, rng)).save(path, compress_level=1)
        done = subprocess.run([sys.executable, "-m", __name__, scratch, backbone or ""], capture_output=True, text=True)
    if done.returncode:
        raise UserError(f"The cost of teaching could not be measured. {done.stderr.strip().rpartition(chr(10))[2]}")
    return Cost(**json.loads(done.stdout))


def _measure(folder: Path, backbone: str | None) -> Cost:
    few, more = (
        [(read_image(x), unquote(x.parent.name)) for x in folder.glob(f"{part}/*/*")] for part in ("few", "more")
    )
    classes, started = sorted({label for _, label in few}), time.perf_counter()
    with Predictor(classes=classes, backbone=backbone, state=folder / "first", device="cpu") as predictor:
        for image, label in few:
            predictor.teach(image, label)
        predictor.predict(more[0][0])
        first = time.perf_counter() - started, peak_resident() / 1e6

    started = time.perf_counter()
    with Predictor(
        classes=classes, backbone=backbone, state=folder / "many", device="cpu", adapt_budget=0.5
    ) as predictor:
        start, many = time.perf_counter() - started, len(predictor.examples())
        frames, labels, taught = [time.perf_counter()], [], threading.Event()

        def watch() -> None:
            for image, _ in cycle(few):
                predictor.predict(image)
                frames.append(time.perf_counter())
                if taught.wait(0.04):
                    return

        camera = threading.Thread(target=watch)
        camera.start()
        try:
            for image, label in more:
                started = time.perf_counter()
                predictor.teach(image, label)
                labels.append(time.perf_counter() - started)
        finally:
            taught.set()
            camera.join()
    return Cost(*first, many, start, median(labels), max(labels), float(np.diff(frames).max()))


if __name__ == "__main__":
    sys.stdout.write(json.dumps(asdict(_measure(Path(sys.argv[1]), sys.argv[2] or None))))
