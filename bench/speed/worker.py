"""What runs in a contender's own process."""

import logging
import signal
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from edgeunidg.bench.speed.trials import Contender, Round, Setup, Trial

_trial: Trial


def start(kind: type[Trial], contender: Contender, model: Path, setup: Setup) -> list[str]:
    """Set up and warm up. Returns the warnings."""
    global _trial
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends the run
    kept = BufferingHandler(100)
    logging.getLogger("edgeunidg").addHandler(kept)
    _trial = kind(contender, model, setup)
    if not setup.source:
        _trial.round()
    return [record.getMessage() for record in kept.buffer]


def play() -> Round:
    return _trial.round()


def facts() -> dict[str, Any]:
    return _trial.facts()
