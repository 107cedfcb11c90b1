"""The tables, JSON and plots of `bench streams`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from edgeunidg.bench.plots import Panel, accuracy_over_time
from edgeunidg.bench.scenarios.cells import Cell
from edgeunidg.bench.tables import escape, grouped, markdown
from edgeunidg.files import write_whole

FORMAT_VERSION = 1
HEADER = ("Scenario", "Domain", "Frozen", "Gain", "Smoothed", "Gain", "Steps", "Rollbacks", "Flagged")


def tables(cells: Sequence[Cell]) -> list[tuple[str, list[list[str]], str]]:
    """For each method: its name, its rows, and a line on its worst cell."""
    result = []
    for method, own in grouped(cells, lambda cell: cell.method).items():
        rows = []
        for scenario, group in grouped(own, lambda cell: cell.scenario).items():
            rows += [_row(scenario, cell.domain, [cell]) for cell in group]
            if len(group) > 1:
                rows.append(_row(scenario, "(mean)", group))
        worst = _worst(own)
        result.append((method, rows, f"Worst cell: {worst['gain']:+.1f} on {worst['scenario']}, {worst['domain']}."))
    return result


def write_report(cells: Sequence[Cell], setup: dict[str, Any], folder: Path) -> None:
    groups = grouped(cells, lambda cell: (cell.method, cell.scenario))
    document = {
        "format_version": FORMAT_VERSION,
        "setup": setup,
        "means": [{"method": m, "scenario": s, **_means(group)} for (m, s), group in groups.items()],
        "worst": [{"method": m, **_worst(own)} for m, own in grouped(cells, lambda cell: cell.method).items()],
        "cells": list(map(asdict, cells)),
    }
    write_whole(folder / "results.json", json.dumps(document, indent=1))
    sections = [f"## {method}\n\n{markdown(HEADER, rows)}\n{escape(worst)}\n" for method, rows, worst in tables(cells)]
    about = markdown(("Setting", "Value"), ((name, str(value)) for name, value in setup.items()))
    write_whole(folder / "results.md", "\n".join([*sections, f"## Setup\n\n{about}"]))
    for scenario, group in grouped(cells, lambda cell: cell.scenario).items():
        panels = [
            Panel(
                f"{scenario}: {domain}",
                same[0].curve_frames,
                {"none": same[0].frozen_curve} | {cell.method: cell.curve for cell in same},
                same[0].shift_curve,
            )
            for domain, same in grouped(group, lambda cell: cell.domain).items()
        ]
        accuracy_over_time(panels, folder / f"{scenario}.png")


def _means(cells: Sequence[Cell]) -> dict[str, float]:
    return {
        "frozen": fmean(cell.frozen for cell in cells),
        "gain": fmean(cell.score - cell.frozen for cell in cells),
        "frozen_smoothed": fmean(cell.frozen_smoothed for cell in cells),
        "gain_smoothed": fmean(cell.score_smoothed - cell.frozen_smoothed for cell in cells),
    }


def _row(scenario: str, domain: str, cells: Sequence[Cell]) -> list[str]:
    scores = [format(value, "+.1f" if name.startswith("gain") else ".1f") for name, value in _means(cells).items()]
    return [
        scenario,
        domain,
        *scores,
        f"{fmean(c.steps for c in cells):.0f}",
        f"{fmean(c.rollbacks for c in cells):.2g}",
        f"{fmean(c.flagged for c in cells):.1f}%",
    ]


def _worst(cells: Sequence[Cell]) -> dict[str, Any]:
    cell = min(cells, key=lambda cell: cell.score - cell.frozen)
    return {"scenario": cell.scenario, "domain": cell.domain, "gain": cell.score - cell.frozen}
