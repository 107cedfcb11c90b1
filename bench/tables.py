"""Tables of results."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeVar

from tabulate import tabulate

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # or a row's \\ would take them as its own
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "↳": r"\quad"},
}


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1

    def markdown(self) -> str:
        parts = [f"## {escape(self.title)}\n", self.note and f"{escape(self.note)}\n", markdown(self.header, self.rows)]
        return "\n".join(filter(None, parts))

    def latex(self) -> str:
        numbers = len(self.header) - self.text_columns
        sides = ["left"] * self.text_columns + ["right"] * numbers
        body = _tabulate(self.header, self.rows, _latex, "latex_raw", sides)
        for rule in ("top", "mid", "bottom"):
            body = body.replace(r"\hline", rf"\{rule}rule", 1)
        if not numbers:  # long text must wrap
            body = body.replace("{ll}", r"{p{0.3\linewidth}p{0.6\linewidth}}", 1)
        caption = _latex(f"{self.title}. {self.note}")
        return f"\\begin{{table}}\n\\centering\\small\n\\caption{{{caption}}}\n{body}\\end{{table}}\n"


def _tabulate(
    header: Sequence[str], rows: Iterable[Sequence[str]], text: Callable[[str], str], form: str, sides: Any = None
) -> str:
    header, *rows = (list(map(text, row)) for row in (header, *rows))
    return tabulate(rows, header, form, disable_numparse=True, stralign=None, colalign=sides) + "\n"


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()) if character.isprintable())


def escape(text: str) -> str:
    """Text that stays text in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return _tabulate(header, rows, escape, "github")


def mean_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def by_site(title: str, note: str, measures: Mapping[str, str], scores: Iterable[Any]) -> Table:
    """A row for each `site` of the scores, and one for their mean. `measures` has each column's field and heading."""
    sites, columns = grouped(scores, lambda score: score.site), {}
    for measure, heading in measures.items():
        means = [mean_of_known(getattr(score, measure) for score in own) for own in sites.values()]
        if (overall := mean_of_known(means)) is not None:
            columns[heading] = ["" if mean is None else f"{mean:.1f}" for mean in (*means, overall)]
    return Table(title, note, ["Site", *columns], list(zip([*sites, "Mean"], *columns.values(), strict=True)))


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
