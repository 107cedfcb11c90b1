"""One first training, from a state folder's examples to a model file."""

from collections.abc import Callable
from pathlib import Path

from edgeunidg.backends.devices import choose_device
from edgeunidg.models.checkpoint import save_model
from edgeunidg.runtime.retrain_job import fill_cache
from edgeunidg.teaching.examples import ExampleFolder
from edgeunidg.training.first_model import train_first


def main(
    model: str, state: str, backbone: str | None, device: str, seed: int, progress: Callable[[float], None]
) -> None:
    chosen, examples = choose_device(device), list(ExampleFolder(Path(state)).examples().values())
    trained = train_first(examples, backbone, chosen, seed, lambda share: progress(0.9 * share))
    fill_cache(trained, chosen)
    save_model(trained, model)
