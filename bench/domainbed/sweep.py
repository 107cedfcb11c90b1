"""From source models to cells: which jobs each row needs, and how its settings are chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.losses import READINGS
from edgeunidg.adaptation.registry import find_method
from edgeunidg.bench.domainbed.jobs import Adapt, Input, Result, Settings
from edgeunidg.bench.domainbed.sources import SourceModel
from edgeunidg.bench.domainbed.store import Store
from edgeunidg.errors import UserError, suggest

SELECTIONS = ("fixed", "source", "oracle")
ANALYSES = ("ablation", "sigma", "readings")
SIGMAS = (0.0, 0.01, 0.05, 0.1, 0.15, 0.2, 0.5, 1.0, 1.5, 2.0, 100.0, 300.0, 1000.0)
"""The paper's range, and then the scale of a BatchNorm model's distances, which can all be far above that range."""
_ABLATION: dict[str, Settings] = {"margin alone": (("bank", 0),), "bank alone": (("margin", 0.0),), "both": ()}


@dataclass(frozen=True)
class Row:
    table: str
    """`methods`, or one of the analyses."""
    label: str
    method: str
    selection: str = "fixed"
    settings: Settings = ()


@dataclass(frozen=True)
class Cell:
    source: SourceModel
    row: Row
    settings: Settings
    """As chosen."""
    result: Result | None
    """None if a job that it needs failed."""


def rows(methods: Sequence[str], selection: str, analyses: Sequence[str], sigmas: Sequence[float] = ()) -> list[Row]:
    """The frozen model and the fixed defaults are always there. A selection adds rows that bear its name."""
    for kind, names, known in (("selection", [selection], SELECTIONS), ("analysis", analyses, ANALYSES)):
        for name in names:
            if name not in known:
                raise UserError(f"Unknown {kind} {name!r}. Choose from {', '.join(known)}.{suggest(name, known)}")
    found = []
    for method in dict.fromkeys(["none", *methods]):
        found.append(Row("methods", method, method))
        if find_method(method).grid and selection != "fixed":
            how = "oracle" if selection == "oracle" else "chosen on source"
            found.append(Row("methods", f"{method} ({how})", method, selection))
    if "ablation" in analyses:
        found += [Row("ablation", label, "unidg", settings=settings) for label, settings in _ABLATION.items()]
    if "sigma" in analyses:
        found += [
            Row("sigma", f"{s:g}", "unidg", settings=_changed("unidg", (("sigma", s),))) for s in sigmas or SIGMAS
        ]
    if "readings" in analyses:
        for reading, sigma in product(list(READINGS)[1:], sigmas or SIGMAS[:-3]):
            settings = _changed("unidg", (("reading", reading), ("sigma", sigma)))
            found.append(Row("readings", f"{reading}, {sigma:g}", "unidg", settings=settings))
    return found


def grid(method: str) -> list[Settings]:
    """The defaults come first, and so win a tie."""
    axes = ([(name, value) for value in values] for name, values in find_method(method).grid)
    return sorted((_changed(method, point) for point in product(*axes)), key=bool)


def _changed(method: str, settings: Settings) -> Settings:
    """Without the defaults, so that one job serves every row that means the same."""
    defaults = Learning(lr=find_method(method).default_lr)
    return tuple((name, value) for name, value in settings if getattr(defaults, name) != value)


def run(
    sources: Sequence[SourceModel],
    wanted: Sequence[Row],
    store: Store,
    device: str,
    limit: int | None,
    *,
    afterwards: bool = True,
) -> list[Cell]:
    first_seed = sources[0].seed

    def job(source: SourceModel, row: Row, settings: Settings) -> Adapt:
        assert source.model is not None
        data = Input(source.dataset.folder, source.dataset.fingerprint)
        plain = Adapt(
            data, source.model, source.held_out, source.target, source.seed, row.method, settings, limit, device
        )
        return replace(plain, probe=afterwards and source.seed == first_seed and not settings)

    def candidates(source: SourceModel, row: Row) -> Iterator[Adapt]:
        for settings in [row.settings] if row.selection == "fixed" else grid(row.method):
            made = job(source, row, settings)
            yield replace(made, on_source=True, probe=False) if row.selection == "source" else made

    places = [(source, row) for row in wanted for source in sources]
    tried = [list(candidates(source, row)) if source.model else [] for source, row in places]
    store.complete(candidate for group in tried for candidate in group)
    finals: list[Adapt | None] = []
    for (source, row), group in zip(places, tried, strict=True):
        scores = [result["accuracy"] for candidate in group if (result := store[candidate])]
        whole = group and len(scores) == len(group)  # the best of part of a grid would be another figure
        finals.append(job(source, row, group[scores.index(max(scores))].settings) if whole else None)
    store.complete(filter(None, finals))
    return [
        Cell(source, row, final.settings if final else (), store[final] if final else None)
        for (source, row), final in zip(places, finals, strict=True)
    ]
