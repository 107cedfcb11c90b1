"""Keep an image classifier accurate after it is deployed.

The names in `__all__` are the public API, which docs/library.md describes. Every submodule is private.
They load on first use, so that importing this package does not import torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from edgeunidg.errors import UserError
    from edgeunidg.models.checkpoint import load_model, save_model
    from edgeunidg.models.classifier import Classifier
    from edgeunidg.runtime.shipping import export
    from edgeunidg.runtime.stream import Stream, Summary
    from edgeunidg.runtime.stream import Stream as stream
    from edgeunidg.training.fitting import train
    from edgeunidg.training.importing import import_model
    from edgeunidg.training.recipe import Recipe
    from edgeunidg.types import Event, Frame, Prediction

__all__ = [
    "Classifier",
    "Event",
    "Frame",
    "Prediction",
    "Recipe",
    "Stream",
    "Summary",
    "UserError",
    "export",
    "import_model",
    "load_model",
    "save_model",
    "stream",
    "train",
]

_HOMES = {
    "Classifier": "models.classifier",
    "Event": "types",
    "Frame": "types",
    "Prediction": "types",
    "Recipe": "training.recipe",
    "Stream": "runtime.stream",
    "Summary": "runtime.stream",
    "UserError": "errors",
    "export": "runtime.shipping",
    "import_model": "training.importing",
    "load_model": "models.checkpoint",
    "save_model": "models.checkpoint",
    "stream": "runtime.stream",
    "train": "training.fitting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), "Stream" if name == "stream" else name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
