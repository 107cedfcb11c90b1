"""Tables of results."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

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
        def line(cells: Sequence[str]) -> str:
            return " & ".join(map(_latex, cells)) + " \\\\\n"

        numbers = len(self.header) - self.text_columns
        columns = "l" * self.text_columns + "r" * numbers if numbers else r"p{0.3\linewidth}p{0.6\linewidth}"
        return (
            f"\\begin{{table}}\n\\centering\\small\n\\caption{{{_latex(f'{self.title}. {self.note}')}}}\n"
            f"\\begin{{tabular}}{{{columns}}}\n\\toprule\n{line(self.header)}\\midrule\n"
            f"{''.join(map(line, self.rows))}\\bottomrule\n\\end{{tabular}}\n\\end{{table}}\n"
        )


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in " ".join(text.split()) if character.isprintable())


def escape(text: str) -> str:
    """Text that stays text in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escape, cells))} |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
