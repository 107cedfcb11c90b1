"""The self-adapting export, as its writer and its runner both know it. docs/formats.md describes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

FORMAT_VERSION = 2
FOLDER = "live"
NEXT = "next."
"""Begins the name of an output that replaces a part of the state."""
PROTOTYPES, CENTRE = "source.prototypes", "source.centre"
"""Constants beside the state, if the model has source statistics. No graph reads them."""
MODEL = "model.safetensors"
"""What was exported, for retraining."""
GRAPHS = ("reference", "encoder", "predict", "hold", "learn")
"""Beside `start`, which gives the first state and describes the rest."""


@dataclass(frozen=True)
class Description:
    """The metadata of `start.onnx`."""

    format_version: int
    classes: list[str]
    resize: dict[str, Any]
    fingerprint: str
    statistics: str | None
    """These two say whose saved state it can use."""
    learn_batch: int
    saved: list[str]
    """The parts of the state that outlast a restart."""
    adapted: dict[str, Any] | None
    sha256: dict[str, str]
    from_words: bool = False
    trained_on: Sequence[str] = ()
