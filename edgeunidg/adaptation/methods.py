"""The methods, by name."""

from edgeunidg.adaptation.base import Adapter
from edgeunidg.adaptation.frozen import Frozen
from edgeunidg.adaptation.live import UniDGLive
from edgeunidg.adaptation.tent import Tent
from edgeunidg.adaptation.unidg import UniDG
from edgeunidg.errors import UserError, suggest

METHODS: dict[str, type[Adapter]] = {"unidg-live": UniDGLive, "unidg": UniDG, "tent": Tent, "none": Frozen}


def find_method(name: str) -> type[Adapter]:
    if name not in METHODS:
        raise UserError(f"Unknown method {name!r}. Choose from {', '.join(METHODS)}.{suggest(name, METHODS)}")
    return METHODS[name]
