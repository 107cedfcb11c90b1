"""The methods, by name."""

from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.frozen import Frozen
from edgeunidg.adaptation.live import UniDGLive
from edgeunidg.adaptation.pseudo import PseudoLabel, PseudoLabelClf, Shot, ShotIM
from edgeunidg.adaptation.t3a import T3A
from edgeunidg.adaptation.tast import Tast, TastBN
from edgeunidg.adaptation.tent import BatchNorm, Tent, TentBN, TentClf
from edgeunidg.adaptation.unidg import UniDG, UniDGNorm, UniDGReleased
from edgeunidg.errors import UserError, suggest

METHODS: dict[str, type[Adapter]] = {
    "none": Frozen,
    "batch-norm": BatchNorm,
    "tent": Tent,
    "tent-bn": TentBN,
    "tent-clf": TentClf,
    "pl": PseudoLabel,
    "pl-clf": PseudoLabelClf,
    "shot": Shot,
    "shot-im": ShotIM,
    "t3a": T3A,
    "tast": Tast,
    "tast-bn": TastBN,
    "unidg": UniDG,
    "unidg-norm": UniDGNorm,
    "unidg-released": UniDGReleased,
    "unidg-live": UniDGLive,
}


def find_method(name: str) -> type[Adapter]:
    if name not in METHODS:
        raise UserError(f"Unknown method {name!r}. Choose from {', '.join(METHODS)}.{suggest(name, METHODS)}")
    return METHODS[name]
