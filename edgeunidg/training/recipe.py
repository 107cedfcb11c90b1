"""How a source model is trained."""

import math
import os
from dataclasses import dataclass, field

from edgeunidg.config import PredictorConfig
from edgeunidg.errors import UserError, suggest
from edgeunidg.models.backbones import DEFAULT_MODEL
from edgeunidg.pictures.augment import Augmentation
from edgeunidg.pictures.levels import Levels
from edgeunidg.training.penalties import TRAINERS

BATCH_NORM = ("training", "frozen")


@dataclass(frozen=True)
class Pace:
    steps: int
    lr: float
    batch_size: int
    balance: bool
    warm_start: bool = False
    """Begin with a head that is fitted to the frozen backbone (Kumar et al., 2022)."""


DOMAINBED_PACE = Pace(5001, 5e-5, 32, balance=False)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    backbone: str = DEFAULT_MODEL
    pretrained: bool = True
    size: int | None = None
    steps: int | None = None
    """With None, these three and the size are fitted to the data and the machine. Otherwise they are DomainBed's."""
    lr: float | None = None
    batch_size: int | None = None
    """From each source domain."""
    flip: bool | None = None
    """Mirror images at random. By default, unless that confuses two classes."""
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
    probe: bool = False
    """Leave the backbone as it is, and fit only a head."""
    teacher: str | os.PathLike[str] | None = None
    """A model file to distil."""
    unlabelled: str | os.PathLike[str] | None = None
    """A folder of more images, for the teacher to label."""
    layout: str = "auto"
    balance: bool | None = None
    """Draw the classes evenly. By default, if they are very uneven."""
    mixed_precision: bool = True
    """fp16 on CUDA, and bf16 on a CPU that has it."""
    augmentation: Augmentation | None = field(default=None, repr=False)
    """Used as it is, but for `flip`. By default DomainBed's, less whatever confuses two classes."""
    levels: Levels | None = field(default=None, repr=False)
    """For pictures of more than 8 bits. By default the backbone's own, or else those that the pictures use."""

    def __post_init__(self) -> None:
        for name in ("teacher", "unlabelled"):  # as text, for the model file's provenance
            object.__setattr__(self, name, (path := getattr(self, name)) and os.fspath(path))
        object.__setattr__(self, "levels", PredictorConfig.of({"levels": self.levels}).levels)
        if self.unlabelled and not self.teacher:
            raise UserError("--unlabelled images need a model to label them. Give --teacher too.")
        if self.probe and (self.teacher or self.steps or self.lr or self.batch_size or self.trainer != "erm"):
            raise UserError("--probe fits a head in one pass. Leave out the options of steps, and --teacher.")
        if (self.steps is not None and self.steps < 1) or (self.batch_size is not None and self.batch_size < 2):
            raise UserError("Training needs at least 1 step, and a batch size of at least 2.")
        if self.lr is not None and not 0 < self.lr < math.inf:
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
