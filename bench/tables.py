"""Tables of results."""

import re
from collections.abc import Iterable, Sequence


def escape(text: str) -> str:
    """Text that stays text in Markdown, on one line."""
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(escape, cells))} |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))
