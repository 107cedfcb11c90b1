"""From the examples and the pool to a snapshot with its head."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from edgeunidg.teaching.classes import ClassChange, GivenClasses
from edgeunidg.teaching.classifier_head import fit_classifier
from edgeunidg.teaching.correction_head import fit_correction
from edgeunidg.teaching.encodings import Encodings
from edgeunidg.teaching.head import Encoded, Head, Labelled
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
    snapshot = Snapshot(
        examples, classes, known, of_model, changes, revision, None, counted, overruled, backend.from_words
    )
    if not (counted and known):
        return snapshot
    site = snapshot.renamed(Encoded.joined(pool)) if pool else None
    snapshot = replace(snapshot, head=_head(snapshot, counted, site, encodings, over_model=over_model))
    checked = [example for example in counted if not example.by_words]
    if snapshot.has_words and len({example.label for example in checked}) >= (1 if snapshot.trusts_model else 2):
        return replace(snapshot, checked=_head(snapshot, checked, site, encodings, over_model=snapshot.trusts_model))
    return snapshot


def _head(
    snapshot: Snapshot, examples: Sequence[Example], site: Encoded | None, encodings: Encodings, *, over_model: bool
) -> Head:
    backend, columns = encodings.backend, {name: column for column, name in enumerate(snapshot.known)}
    labelled = Labelled(
        snapshot.renamed(encodings.of(examples)),
        np.array([columns[example.label] for example in examples]),
        np.array([example.by_model for example in examples]),
        np.array([example.origin.model_label == example.label for example in examples]),
        encodings.views(examples, len(snapshot.counted)),
    )
    if over_model:
        trained_on = np.array([example.id in backend.trained_on for example in examples])
        return fit_correction(labelled, trained_on, site, backend.source)
    return fit_classifier(labelled, site if backend.adapts else None, len(columns), backend.blocks)
