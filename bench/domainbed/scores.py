"""Means and standard errors over seeds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev

from edgeunidg.bench.domainbed.paper import Published, published
from edgeunidg.bench.domainbed.sources import GIVEN, SourceModel
from edgeunidg.bench.domainbed.sweep import Cell, Row
from edgeunidg.bench.tables import grouped


@dataclass(frozen=True)
class Score:
    mean: float
    error: float | None
    """The standard error, if there are two seeds or more."""

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.error is None else f" ± {self.error:.1f}")


@dataclass(frozen=True)
class Line:
    """A row's scores. One is None if any of its jobs failed: a mean of the others would pass for the whole."""

    row: Row
    cells: list[Cell]
    domains: dict[str, Score | None]
    mean: Score | None
    paper: Published | None


@dataclass(frozen=True)
class Group:
    """Everything that was run on one dataset with one kind of source model."""

    source: SourceModel
    targets: list[str]
    lines: list[Line]

    @property
    def model(self) -> str:
        trainer = "given models" if self.source.trainer == GIVEN else self.source.trainer.upper()
        return f"{Path(self.source.backbone).name}, {trainer}"

    @property
    def title(self) -> str:
        return f"{self.source.dataset.name}, {self.model}"

    @property
    def whole(self) -> bool:
        """Whether every domain was a target, so that the mean is comparable."""
        return len(self.targets) == len(self.source.dataset.images)

    def table(self, name: str) -> list[Line]:
        return [line for line in self.lines if line.row.table == name]


def summarise(cells: Sequence[Cell]) -> list[Group]:
    groups = []
    for own in grouped(cells, lambda c: (c.source.dataset.name, c.source.backbone, c.source.trainer)).values():
        lines = [_line(row, same) for row, same in grouped(own, lambda cell: cell.row).items()]
        groups.append(Group(own[0].source, list(lines[0].domains), lines))
    return groups


def _line(row: Row, cells: list[Cell]) -> Line:
    domains = {name: _score(same) for name, same in grouped(cells, lambda cell: cell.source.target).items()}
    paper = published(cells[0].source, row.method) if row.table == "methods" else None
    return Line(row, cells, domains, _score(cells), paper)


def _score(cells: Sequence[Cell]) -> Score | None:
    """Each seed's mean over the domains counts as one measurement."""
    if not all(cell.result for cell in cells):
        return None
    seeds = grouped(cells, lambda cell: cell.source.seed).values()
    values = [fmean(cell.result["accuracy"] for cell in same if cell.result) for same in seeds]
    return Score(fmean(values), stdev(values) / len(values) ** 0.5 if len(values) > 1 else None)
