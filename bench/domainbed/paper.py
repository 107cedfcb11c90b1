"""The figures of Zhang et al., "Towards Unified and Effective Domain Generalization" (2023).

paper.csv has each mean from Table 1 or 3 where they give one, and the domains, in DomainBed's order, from the
appendix. The two differ by up to a point. Table 18's row for Swin repeats Table 17's, and is left out.
"""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from edgeunidg.bench.domainbed.catalogue import loosely
from edgeunidg.bench.domainbed.sources import GIVEN, SourceModel

PROTOCOL = (
    "The paper's protocol differs: its authors' code scores the unadapted model with batch statistics, as our row "
    "batch-norm does, and chooses UniDG's settings by the target's labels."
)
ABLATION = (
    "The paper, for ResNet-50 over four datasets: frozen 67.6, margin alone 70.9, bank alone 70.8, both 71.9 (Table 4)."
)
SIGMA = "The paper finds 0.01 to 0.2 best on PACS, and takes 0.15 (Figure 6)."
FORGETTING = "The paper, on VLCS: Tent loses 2.9 to 3.9 points, and UniDG 0.4 to 1.7 (Table 5a)."
TIME = "The paper, for ResNet-50 on an A100: Tent 0.581 s, UniDG 0.587 s (Table 5b)."


@dataclass(frozen=True)
class Published:
    table: str
    mean: float
    domains: dict[str, float]


@cache
def _rows() -> dict[tuple[str, ...], dict[str, str]]:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return {(r["dataset"], r["backbone"], r["trainer"], r["method"]): r for r in csv.DictReader(file)}


def published(source: SourceModel, method: str) -> Published | None:
    """For the same dataset, architecture, trainer and method. A given model is set beside ERM."""
    known = source.dataset.known
    trainer = "erm" if source.trainer == GIVEN else source.trainer
    row = known and _rows().get((known.name, source.architecture, trainer, method.removesuffix("-released")))
    if not (known and row):
        return None
    ours = {loosely(domain): domain for domain in source.dataset.images}
    values = zip(known.images, row["domains"].split(), strict=False)
    return Published(row["table"], float(row["mean"]), {ours[loosely(name)]: float(x) for name, x in values})
