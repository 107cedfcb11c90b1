"""From what the backend made of a region's pictures to their labels: the head, smoothing, confidence and the status."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edgeunidg.adaptation.live.lead import was_read
from edgeunidg.backends.base import Outputs
from edgeunidg.pictures.signature import Signature
from edgeunidg.sensing.assessment import Assessment, strangeness_left
from edgeunidg.sensing.confidence import Calibration
from edgeunidg.sensing.familiarity import caution
from edgeunidg.sensing.history import History
from edgeunidg.teaching.encodings import encoded
from edgeunidg.teaching.head import Encoded
from edgeunidg.teaching.snapshot import Snapshot
from edgeunidg.teaching.strangeness import is_away
from edgeunidg.types import Floats, Pixels

_TOP_K = 5


class Result(NamedTuple):
    """What a `Prediction` says of its picture."""

    top_k: tuple[tuple[str, float], ...]
    frozen_label: str | None
    shift: float | None
    status: str
    seen: tuple[Pixels, Encoded, Floats] | None
    """For the pool: the model's input, what it made of that, and the probabilities before smoothing."""


@np.errstate(invalid="ignore")  # logits that are not finite get a status of their own
def results_of(
    region: History,
    outputs: Outputs,
    images: Sequence[Pixels],
    signatures: Signature,
    assessments: Sequence[Assessment],
    snapshot: Snapshot,
    calibration: Calibration,
    version: int,
    encode: Callable[[Pixels], Encoded],
) -> list[Result]:
    """For consecutive pictures of one region. `encode` takes a picture from outside the stream."""
    features = outputs.logits[:, :0] if outputs.features is None else outputs.features
    pictures, cuts = encoded(features, signatures, outputs.logits), [x.look.cut for x in assessments]
    own = pictures.probabilities if snapshot.changes_nothing else snapshot.probabilities(pictures)
    smoothed, chances = own, own.astype(float)
    if snapshot.known:
        logits = outputs.logits if snapshot.changes_nothing else np.log(own.clip(min=1e-30))
        smoothed = region.adapted(logits, cuts, snapshot.revision)
    if len(snapshot.known) > 1:
        of_pictures, of_site = strangeness_left(assessments, smoothed.argmax(1), snapshot.head)
        cautions = caution(of_pictures, of_site)
        chances = calibration.borne_out(calibration(own, smoothed, cautions), pictures, snapshot, cautions)
        for row in np.flatnonzero(is_away(of_site) & (chances.max(1) >= region.threshold.lowest)).tolist():
            if assessments[row].status == "ok":
                verdict = chances[row].argmax(), snapshot.revision, version
                closer = region.second_look(
                    images[row], signatures[row], verdict, lambda view: snapshot.probabilities(encode(view))
                )
                chances[row] = calibration.after_second_look(chances[[row]], closer, cautions[[row]])[0]
    frozen = None if outputs.frozen is None else region.frozen(outputs.frozen, cuts, version).argmax(1)
    finite = np.isfinite(outputs.logits.max(1) if outputs.logits.size else features.sum(1))
    read, results = was_read(features), []
    for row, best in enumerate(np.argsort(-smoothed, axis=1, kind="stable")[:, :_TOP_K].tolist()):
        top_k = tuple((snapshot.known[column], float(chances[row, column])) for column in best)
        status = assessments[row].status
        if not top_k:
            status = "untaught"
        elif not finite[row]:
            status = "not-finite"
        elif status == "ok" and not region.threshold.passes(top_k[0][1], (snapshot.revision, version)):
            status = "unsure"
        usable = read[row] and finite[row] and assessments[row].is_scene
        results.append(
            Result(
                top_k,
                None if frozen is None else snapshot.of_model[frozen[row]] or "",
                None if outputs.shift is None else float(outputs.shift[row]),
                status,
                (images[row], pictures.rows(slice(row, row + 1)), own[row]) if usable else None,
            )
        )
    return results
