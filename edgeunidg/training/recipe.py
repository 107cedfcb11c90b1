"""How a source model is trained."""

import math
from dataclasses import dataclass

from edgeunidg.errors import UserError, suggest
from edgeunidg.models.pretrained import DEFAULT_MODEL
from edgeunidg.training.penalties import TRAINERS

BATCH_NORM = ("training", "frozen")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    backbone: str = DEFAULT_MODEL
    pretrained: bool = True
    size: int | None = None
    steps: int = 5001
    lr: float = 5e-5
    batch_size: int = 32
    """From each source domain."""
    flip: bool = True
    holdout: str | None = None
    group: str | None = None
    seed: int = 0
    trainer: str = "erm"
    penalty: float | None = None
    """The weight of CORAL's or MIRO's penalty; by default 1 and 0.1."""
    batch_norm: str = "training"
    """`frozen` keeps the backbone's statistics. Scale and shift learn either way."""
    average: bool = True
    """Validate and keep a moving average of the weights."""

    def __post_init__(self) -> None:
        if self.steps < 1 or self.batch_size < 2:
            raise UserError("Training needs at least 1 step, and a batch size of at least 2.")
        if not 0 < self.lr < math.inf:
            raise UserError(f"The learning rate is {self.lr}. Give a number above 0, such as 5e-5.")
        if self.size is not None and not 8 <= self.size <= 4096:
            raise UserError(f"The size is {self.size}. Give 8 to 4096 pixels.")
        if self.trainer not in TRAINERS:
            known = ", ".join(TRAINERS)
            raise UserError(f"Unknown trainer {self.trainer!r}. Choose from {known}.{suggest(self.trainer, TRAINERS)}")
        if self.penalty is not None and not 0 <= self.penalty < math.inf:
            raise UserError(f"The penalty's weight is {self.penalty}. Give 0 or more, such as 0.1.")
        if self.batch_norm not in BATCH_NORM:
            raise UserError(f"Unknown BatchNorm mode {self.batch_norm!r}. Choose from {', '.join(BATCH_NORM)}.")
