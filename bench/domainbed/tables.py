"""The paper's tables, from our scores."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from edgeunidg.bench.domainbed import paper
from edgeunidg.bench.domainbed.scores import Group, Line, Score
from edgeunidg.bench.tables import Table, grouped

_FAILED = "failed"
_ORACLE = " An oracle row takes the best of a grid by the target's labels, which no deployment has."


def overview(groups: Sequence[Group]) -> Table:
    """Datasets side by side, as in the paper's Tables 1 to 3."""
    datasets = list(dict.fromkeys(group.source.dataset.name for group in groups))
    pairs = [(group, line) for group in groups for line in group.table("methods")]
    rows = []
    for same in grouped(pairs, lambda p: (p[0].source.backbone, p[0].source.trainer, p[1].row)).values():
        texts = {group.source.dataset.name: _beside_paper(group, line) for group, line in same}
        means = [line.mean.mean for _, line in same if line.mean]
        average = f"{fmean(means):.1f}" if len(means) == len(datasets) else ""
        rows.append([same[0][0].model, same[0][1].row.label, *(texts.get(name, "") for name in datasets), average])
    note = "Mean accuracy (%) over the target domains, with the paper's in brackets."
    note += _oracle(lines := [p[1] for p in pairs]) + _protocol(lines)
    return Table("Overview", note, ["Model", "Method", *datasets, "Average"], rows, text_columns=2)


def tables(group: Group) -> Iterator[Table]:
    methods = group.table("methods")
    frozen, cells = methods[0], methods[0].cells
    seeds = len({cell.source.seed for cell in cells})
    about = "Accuracy (%), one seed." if seeds == 1 else f"Accuracy (%): mean ± standard error over {seeds} seeds."
    header = [*group.targets, "Mean", "Gain"]
    rows = [row for line in methods for row in (_row(line, frozen), *_papers_row(group, line, frozen))]
    yield Table(group.title, about + _oracle(methods) + _protocol(methods), ["Method", *header], rows)
    flat = "Sigmas that every feature distance exceeds give the same gradient, and so equal rows."
    for name, title, first, note in (
        ("ablation", "ablation of unidg", "Parts", paper.ABLATION),
        ("sigma", "the margin of unidg", "Sigma", f"Nothing is chosen from it. {flat} {paper.SIGMA}"),
        ("readings", "other readings of unidg's margin", "Reading, sigma", "Nothing is chosen from it."),
    ):
        if rows := [_row(line, frozen) for line in group.table(name)]:
            yield Table(f"{group.title}: {title}", f"{about} {note}", [first, *header], rows)
    fixed = [line for line in methods if line.row.selection == "fixed"]
    if any(_source_accuracy(frozen).values()):
        note = f"Accuracy (%) on the sources' validation images, with learning stopped; first seed. {paper.FORGETTING}"
        rows = [_forgetting_row(line, frozen) for line in fixed]
        yield Table(f"{group.title}: the source after adapting to each target", note, ["Method", *header], rows)
    note = f"Wall-clock time, without decoding or start-up. Jobs that share a machine slow each other. {paper.TIME}"
    tent = next((_seconds_an_image(line) for line in fixed if line.row.method == "tent"), None)
    header = ["Method", "ms an image", "Against tent", "s a pass"]
    yield Table(f"{group.title}: time", note, header, [_time_row(line, tent) for line in fixed])


def _oracle(lines: Sequence[Line]) -> str:
    return _ORACLE * any(line.row.selection == "oracle" for line in lines)


def _protocol(lines: Sequence[Line]) -> str:
    return f" {paper.PROTOCOL}" * any(line.paper for line in lines)


def _text(score: Score | None) -> str:
    return str(score or _FAILED)


def _signed(gain: float) -> str:
    return f"{gain:+.1f}".replace("-0.0", "+0.0")


def _beside_paper(group: Group, line: Line) -> str:
    if not group.whole:
        return f"{_text(line.mean)}, some domains"
    return _text(line.mean) + (f" ({line.paper.mean:.1f})" if line.paper else "")


def _row(line: Line, frozen: Line) -> list[str]:
    gain = _signed(line.mean.mean - frozen.mean.mean) if line.mean and frozen.mean and line is not frozen else ""
    return [line.row.label, *map(_text, line.domains.values()), _text(line.mean), gain]


def _papers_row(group: Group, line: Line, frozen: Line) -> Iterator[list[str]]:
    """Under the last of a method's rows."""
    last = [other for other in group.table("methods") if other.row.method == line.row.method][-1]
    if line.paper and line is last:
        domains = (f"{line.paper.domains[name]:.1f}" if line.paper.domains else "" for name in group.targets)
        # The paper took its baselines from other work, with other source models: only UniDG's gain is its own.
        own = group.whole and line.row.method.startswith("unidg")
        gain = _signed(line.paper.mean - frozen.paper.mean) if own and frozen.paper else ""
        name = "Tables" if " " in line.paper.table else "Table"
        yield [f"↳ paper, {name} {line.paper.table}", *domains, f"{line.paper.mean:.1f}" * group.whole, gain]


def _source_accuracy(line: Line) -> dict[str, float | None]:
    found = {c.source.target: c.result["source"] for c in line.cells if c.result and c.result.get("source")}
    return {name: fmean(found[name].values()) if name in found else None for name in line.domains}


def _forgetting_row(line: Line, frozen: Line) -> list[str]:
    def scores(line: Line) -> Line:
        domains = {name: None if x is None else Score(x, None) for name, x in _source_accuracy(line).items()}
        known = [score.mean for score in domains.values() if score]
        return Line(line.row, [], domains, Score(fmean(known), None) if len(known) == len(domains) else None, None)

    ours = scores(line)
    return _row(ours, ours if line is frozen else scores(frozen))


def _seconds_an_image(line: Line) -> float | None:
    results = [cell.result for cell in line.cells if cell.result]
    return sum(x["seconds"] for x in results) / sum(x["images"] for x in results) if results else None


def _time_row(line: Line, tent: float | None) -> list[str]:
    if (each := _seconds_an_image(line)) is None:
        return [line.row.label, *[_FAILED] * 3]
    a_pass = fmean(cell.result["seconds"] for cell in line.cells if cell.result)
    return [line.row.label, f"{1000 * each:.1f}", f"{each / tent:.2f}" if tent else "", f"{a_pass:.1f}"]
