"""From the examples and the pool to a snapshot with its head."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgeunidg.teaching.classes import ClassChange, GivenClasses
from edgeunidg.teaching.encodings import Encodings
from edgeunidg.teaching.head import Encoded, Labelled, fit_classifier, fit_correction
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.types import Example


def fit(
    encodings: Encodings,
    examples: Mapping[str, Example],
    classes: tuple[str, ...],
    changes: Sequence[ClassChange],
    pool: Sequence[Encoded],
    revision: int = 0,
) -> Snapshot:
    """The same arguments give the same head, whatever was taught and withdrawn before."""
    backend = encodings.backend
    counted, overruled = encodings.update(examples)
    of_model = GivenClasses(backend.classes, encodings.changes_known).of_model(changes)
    over_model, present = any(of_model), {*of_model, *(example.label for example in counted)}
    known = tuple(name for name in classes if name in present)
    if not over_model and len(known) < 2:
        known = ()
    snapshot = Snapshot(examples, classes, known, of_model, changes, revision, None, counted, overruled)
    if not (counted and known):
        return snapshot
    columns = {name: column for column, name in enumerate(known)}
    labelled = Labelled(
        snapshot.renamed(encodings.of(counted)),
        np.array([columns[example.label] for example in counted]),
        np.array([example.by_model for example in counted]),
        np.array([example.by_model or example.origin.model_label == example.label for example in counted]),
        encodings.views(counted),
    )
    site = snapshot.renamed(Encoded.joined(pool)) if pool else None
    if over_model:
        return replace(snapshot, head=fit_correction(labelled, site, backend.source.centre if backend.source else 0.0))
    return replace(
        snapshot, head=fit_classifier(labelled, site if backend.adapts else None, len(known), backend.blocks)
    )
