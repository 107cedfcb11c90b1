"""Where a model's files are: in a folder, or in a repository of the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.utils import EntryNotFoundError, LocalEntryNotFoundError  # type: ignore[attr-defined]

from edgeunidg.errors import UserError
from edgeunidg.models.importers.weights import Weights, read_checkpoint, read_json

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
WEIGHTS = ("model.safetensors", "pytorch_model.bin")


@dataclass(frozen=True)
class Place:
    name: str
    """As the user gave it."""
    folder: Path | None = None

    def find(self, file: str) -> Path | None:
        if self.folder:
            return path if (path := self.folder / file).is_file() else None
        repository, _, revision = self.name.split(":", 1)[-1].partition("@")
        with downloading(self.name):
            try:
                return Path(hf_hub_download(repository, file, revision=revision or None))
            except EntryNotFoundError as error:
                if isinstance(error, LocalEntryNotFoundError):  # the hub did not answer
                    raise
                return None

    def config(self) -> dict[str, Any]:
        return read_json(self._need(CONFIG))

    def weights(self) -> Weights:
        return read_checkpoint(self._need(*WEIGHTS))[0]

    def _need(self, *files: str) -> Path:
        if path := next(filter(None, map(self.find, files)), None):
            return path
        raise UserError(
            f"{self.name} is not a timm folder or a transformers one: it has no {' or '.join(files)}. "
            "For a torchvision state dict, name the file itself."
        )


@contextmanager
def downloading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client's errors share no base class from one release to the next
        built_in = type(error).__module__ == "builtins" and not isinstance(error, OSError)
        if built_in or isinstance(error, UserError | RuntimeError):  # from building the model
            raise
        raise UserError(
            f"Cannot get {name} from the Hugging Face hub ({type(error).__name__}). Check the name and the "
            "network, or use a local model: a folder for `train` and `import`, a --model file for `stream`."
        ) from error
