"""The tables, JSON and plot of `bench streams --budgets`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from edgeunidg.bench.plots import accuracy_by_labels
from edgeunidg.bench.sites.trials import Score
from edgeunidg.bench.tables import Table, grouped
from edgeunidg.files import write_whole

FORMAT_VERSION = 2  # 1 had plain accuracies
_MEASURES = {
    "accuracy": "Mean over classes, on the second half",
    "single_pass": "Mean over classes, over the whole stream",
    "single_pass_share": "Share of the pictures, over the whole stream",
    "ok": "Labels that are ok, on the second half",
    "ok_right": "Right among those",
    "teacher_seconds": "Seconds that the teacher model took, its tests included",
    "new_recall": "Recall of the classes that the model lacked",
    "old_recall": "Recall of the classes that it had",
    "held_out": "Mean over classes, on held-out source images",
}


def tables(scores: Sequence[Score]) -> list[Table]:
    found = []
    for measure, title in _MEASURES.items():
        known = [score for score in scores if getattr(score, measure) is not None]
        domains, rows = list(grouped(known, lambda score: score.domain)), []
        for (plan, budget), own in grouped(known, lambda score: (score.plan, score.budget)).items():
            cells = {x.domain: f"{getattr(x, measure):.1f}" + "*" * (x.accepted is False) for x in own}
            mean = [f"{fmean(getattr(x, measure) for x in own):.1f}"] * (len(domains) > 1)
            rows.append([plan, str(budget), *(cells.get(domain, "") for domain in domains), *mean])
        note = "* The retrained version was refused." * any(score.accepted is False for score in known)
        found += [Table(title, note, ["Plan", "Labels", *domains, *["Mean"] * (len(domains) > 1)], rows)] * bool(rows)
    return found


def write_report(scores: Sequence[Score], setup: dict[str, Any], folder: Path) -> None:
    document = {"format_version": FORMAT_VERSION, "setup": setup, "scores": list(map(asdict, scores))}
    write_whole(folder / "teaching.json", json.dumps(document, indent=1))
    about = Table("Setup", "", ("Setting", "Value"), [(name, str(value)) for name, value in setup.items()])
    write_whole(folder / "teaching.md", "\n".join(table.markdown() for table in (*tables(scores), about)))
    panels = {
        domain: {plan: [(x.labels, x.accuracy) for x in own] for plan, own in grouped(same, lambda x: x.plan).items()}
        for domain, same in grouped(scores, lambda score: score.domain).items()
    }
    accuracy_by_labels(panels, folder / "teaching.png")
