"""Writing a sweep's results: Markdown, LaTeX, CSV, JSON and one HTML page."""

import csv
import io
import json
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from edgeunidg.bench.domainbed.catalogue import CATALOGUE
from edgeunidg.bench.domainbed.datasets import miscounts
from edgeunidg.bench.domainbed.figures import Plot, plots
from edgeunidg.bench.domainbed.scores import Group, summarise
from edgeunidg.bench.domainbed.sweep import Cell
from edgeunidg.bench.domainbed.tables import overview, tables
from edgeunidg.bench.tables import Table
from edgeunidg.files import write_whole
from edgeunidg.streams.sinks.records import as_text

FORMAT_VERSION = 1
_COLUMNS = ("dataset", "backbone", "trainer", "table", "row", "selection", "target", "mean", "standard_error", "paper")


def write_report(
    cells: Sequence[Cell], setup: dict[str, Any], failures: Sequence[tuple[str, str]], folder: Path
) -> list[Table]:
    """Returns the tables."""
    groups = summarise(cells)
    parts: list[tuple[list[Table], list[Plot]]] = [([overview(groups)], [])] if len(groups) > 1 else []
    parts += [(list(tables(group)), list(plots(group))) for group in groups]
    if setup["limit"]:
        cut = f" Each stream was cut to {setup['limit']} images, so this is not comparable with the paper."
        parts = [([replace(table, note=table.note + cut) for table in own], figures) for own, figures in parts]
    if failures:
        failed = Table("Failed jobs", "The same command tries them again.", ["Job", "Error"], failures, text_columns=2)
        parts.append(([failed], []))
    parts.append(([Table("Setup", "", ["Setting", "Value"], list(_facts(cells, groups, setup)), text_columns=2)], []))
    every = [table for own, _ in parts for table in own]
    page = jinja2.Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True, trim_blocks=True)
    document = {
        "format_version": FORMAT_VERSION,
        "setup": setup,
        "cells": list(map(_record, cells)),
        "failures": [{"job": job, "error": error} for job, error in failures],
    }
    for name, text in {
        "results.json": json.dumps(document),
        "results.csv": _csv(groups),
        "results.md": "\n".join(table.markdown() for table in every),
        "results.tex": "% Needs \\usepackage{booktabs}\n" + "\n".join(table.latex() for table in every),
        "report.html": page.render(parts=parts, base64=b64encode),
    }.items():
        write_whole(folder / name, text.encode(errors="backslashreplace"))
    return every


def _facts(cells: Sequence[Cell], groups: Sequence[Group], setup: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield from ((name, str(value)) for name, value in setup.items() if value is not None)
    datasets = {group.source.dataset.name: group.source.dataset for group in groups}
    for name, dataset in datasets.items():
        short = dataset.known and miscounts(dataset.known, dataset.images)
        yield name, f"{sum(dataset.images.values()):,} images" + (f". Not the whole: {short}" if short else "")
    if not_run := [known.name for known in CATALOGUE if known.name not in datasets]:
        yield "not run", ", ".join(not_run)
    results = [cell.result for cell in cells if cell.result]
    if skipped := max((result["skipped"] for result in results), default=0):
        yield "unreadable", f"up to {skipped} image(s) of a stream were skipped"
    for machine in dict.fromkeys(", ".join(f"{k} {v}" for k, v in result["machine"].items()) for result in results):
        yield "machine", machine


def _record(cell: Cell) -> dict[str, Any]:
    source, row = cell.source, cell.row
    return {
        **{"dataset": source.dataset.name, "backbone": source.backbone, "trainer": source.trainer},
        **{"table": row.table, "row": row.label, "method": row.method, "selection": row.selection},
        **{"target": source.target, "seed": source.seed, "settings": dict(cell.settings)},
        "model": source.model and str(source.model.path),
        **(cell.result or {"accuracy": None}),
    }


def _csv(groups: Sequence[Group]) -> str:
    """An empty target stands for the mean over the targets."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(_COLUMNS)
    for group in groups:
        source = group.source
        for line in group.lines:
            theirs = line.paper.domains | ({"": line.paper.mean} if group.whole else {}) if line.paper else {}
            for target, score in (line.domains | {"": line.mean}).items():
                names = source.dataset.name, source.backbone, source.trainer, line.row.table, line.row.label
                numbers = [x and round(x, 3) for x in (score.mean, score.error)] if score else [None, None]
                writer.writerow(map(as_text, [*names, line.row.selection, target, *numbers, theirs.get(target)]))
    return file.getvalue()
