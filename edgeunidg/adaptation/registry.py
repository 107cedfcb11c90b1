"""The methods, by name."""

from edgeunidg.adaptation.adapter import Adapter
from edgeunidg.adaptation.frozen import NoAdaptation
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.published.batch_norm import BatchNorm
from edgeunidg.adaptation.published.pl import PseudoLabel, PseudoLabelClf
from edgeunidg.adaptation.published.roid import Roid
from edgeunidg.adaptation.published.rotta import Rotta
from edgeunidg.adaptation.published.shot import Shot, ShotIM
from edgeunidg.adaptation.published.t3a import T3A
from edgeunidg.adaptation.published.tast import Tast, TastBN
from edgeunidg.adaptation.published.tent import Tent, TentBN, TentClf
from edgeunidg.adaptation.published.unidg import UniDG, UniDGNorm, UniDGReleased
from edgeunidg.errors import UserError, suggest

METHODS: dict[str, type[Adapter]] = {
    "none": NoAdaptation,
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
    "roid": Roid,
    "rotta": Rotta,
    "unidg": UniDG,
    "unidg-norm": UniDGNorm,
    "unidg-released": UniDGReleased,
    "unidg-live": UniDGLive,
}


def find_method(name: str) -> type[Adapter]:
    if name not in METHODS:
        raise UserError(f"Unknown method {name!r}. Choose from {', '.join(METHODS)}.{suggest(name, METHODS)}")
    return METHODS[name]
