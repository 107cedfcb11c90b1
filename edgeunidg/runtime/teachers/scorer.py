"""Fetching the model that reads descriptions, and running it in another process."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from edgeunidg.errors import UserError, first_line
from edgeunidg.jobs import Job
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Floats

_FILES = ["config.json", "preprocessor_config.json", "tokenizer.json", "model.safetensors"]
_FUNCTION = "edgeunidg.runtime.teachers.siglip:scores"
_MEMORY = 2  # times the size of its weights, at the peak


class Scorer:
    def __init__(self, name: str) -> None:
        """`name` is a SigLIP on the Hugging Face hub, or a folder."""
        self._name, self._job = name, Job()
        self._folder: Path | None = None

    def fetch(self) -> Path:
        """The first time, the hub's client shows its progress."""
        if self._folder is None:
            if not (find_spec("torch") and find_spec("transformers")):
                raise UserError("Descriptions need the full install, with torch. Label the pictures by hand")
            folder = Path(self._name).expanduser()
            folder = folder if folder.is_dir() else self._download()
            if missing := [file for file in _FILES if not (folder / file).is_file()]:
                raise UserError(f"{self._name} is no SigLIP model, as it has no {missing[0]}")
            self._folder = folder
        return self._folder

    def __call__(
        self, texts: Sequence[str], pictures: Sequence[Picture], progress: Callable[[float], None] | None = None
    ) -> Floats:
        """[pictures, texts]: how much better each description fits each picture than a vague one does, in nats."""
        folder = self.fetch()
        needed, free = _MEMORY * (folder / "model.safetensors").stat().st_size, psutil.virtual_memory().available
        if free < needed:
            raise UserError(
                f"It needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} are free. Label the pictures by hand"
            )
        with TemporaryDirectory() as scratch:
            files = [Path(scratch, f"{row}.png") for row in range(len(pictures))]
            for file, picture in zip(files, pictures, strict=True):
                file.write_bytes(picture.png())
            rows = self._job.run("Its process", _FUNCTION, progress, folder=folder, texts=list(texts), files=files)
        scores = np.array(rows, np.float32)
        if not np.isfinite(scores).all():
            raise UserError("It gives values that are not finite")
        return scores

    def close(self) -> None:
        """Any thread may call this. It ends what runs."""
        self._job.close()

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download  # not at every start

        try:
            return [Path(hf_hub_download(self._name, file)) for file in _FILES][-1].parent
        except Exception as error:  # the hub client's errors share no base class from one release to the next
            raise UserError(
                f"Cannot get {self._name} from the Hugging Face hub ({first_line(error)}). Check the name and the "
                "network, or label the pictures by hand"
            ) from error
