"""From a teacher's scores for some descriptions to labels, without inventing a class.

The teacher leans towards some descriptions, by as much as two classes differ. Centring its scores on the site removes
that, but would find every class at a site that shows only one. So there are two steps.

First, a class's *lead* is how far its score is above any other on its few surest pictures. Leaning takes from one lead
what it gives to another, so a class counts as *seen* if it has a lead, and that and the others' together are large
enough. But pictures that fit no description give leads too: a bay with a shrub is less of "an empty bay", and so more
of "a car". At least one of those classes must therefore also *fit* its pictures, by a high score in itself. Not all of
them need to, because an empty place has little to show.

Second, two classes that have been seen are told apart on the scale from one's surest pictures to the other's, which
does not depend on how common each is. A picture in the middle of that scale gets no label.

A class that is really there looks alike to the student too, and a whim of the teacher does not. So the first step goes
by the scores of a picture's neighbours in the student's features, and the second by those that a regression on these
features predicts, which is finer but follows a few odd pictures. A trained model's features would repeat the very
mistakes that the teacher is to mend, so over a model the second step does without them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgeunidg.teaching import ridge
from edgeunidg.teaching.head import Space
from edgeunidg.types import Floats

NONE = -1
_NOISE = 3.0  # of the teacher's scores, in the regression on the student's features
_SUREST = 5  # pictures of each class
_NEIGHBOURS = 13  # at most, with the picture itself
_LEAST_MARGIN = -1.0  # nats: pictures of another class count no further against one that has only a few of its own
_SEEN, _MOST_HELP = 5.5, 6.0  # nats: what the leads must add up to, and the most that the others' can give to that
_LEAST_LEAD = 0.5  # nats: in a picture that the teacher cannot make out, the descriptions are about level
_FITS = 4.0  # nats: the score from which a description fits in itself
_PREDICTED = 0.85  # the predicted scores' share, in the second step
_PAST = 0.7  # of the way from a rival's surest pictures to its own, from where a picture gets a class
_PAST_UNSEEN = 0.5  # of its own lead, over a rival that has not been seen


class Reading(NamedTuple):
    column: int
    """Of the picture's class, or `NONE`."""
    is_surest: bool


def read_scores(
    scores: Floats, features: Floats, blocks: Sequence[int], denied: NDArray[np.bool_], *, over_model: bool = False
) -> list[Reading]:
    """A row for each picture, with the student's `features`. `denied` marks the classes that a person has ruled out."""
    pictures, classes = scores.shape
    if pictures < _SUREST:
        return [Reading(NONE, False)] * pictures
    rows = Space(blocks, features.mean(0))(features)
    likeness = rows @ rows.T
    blended = scores if over_model else scores + _PREDICTED * (_predicted(scores, likeness) - scores)
    over, surest = blended[:, :, None] - blended[:, None], _surest(_margins(blended))  # [pictures, class, rival]
    # The more classes there are, the more often a neighbour is of another.
    shared = scores + 2 / classes * (_of_neighbours(scores, likeness) - scores)
    seen = _seen(shared) & (denied[surest, np.arange(classes)].mean(0) < 0.5)
    ends = over[surest, np.arange(classes)].mean(0)  # [class, rival]: its lead on its own surest pictures
    bars = np.where(seen, _PAST * ends - (1 - _PAST) * ends.T, _PAST_UNSEEN * ends)
    fits = seen & ~denied & ((over >= bars) | np.eye(classes, dtype=bool)).all(2)
    columns = np.where(fits.any(1), fits.argmax(1), NONE).tolist()
    return [Reading(column, column != NONE and row in surest[:, column]) for row, column in enumerate(columns)]


def _of_neighbours(scores: Floats, likeness: Floats) -> Floats:
    """The mean over each picture and those most like it, without any that is less like it than the site's mean."""
    least = np.sort(likeness)[:, -_NEIGHBOURS:][:, :1].clip(min=0)
    neighbours = (likeness >= least).astype(np.float32)
    return neighbours @ scores / neighbours.sum(1, keepdims=True)


def _predicted(scores: Floats, likeness: Floats) -> Floats:
    """Each picture's, by a regression that leaves it out."""
    usual, count = scores.mean(0), len(scores)
    return usual + ridge.left_out(likeness, scores - usual, np.full(count, _NOISE), np.arange(count))


def _seen(scores: Floats) -> NDArray[np.bool_]:
    margins = _margins(scores)
    surest = _surest(margins), np.arange(scores.shape[1])
    leads = margins[surest].clip(min=_LEAST_MARGIN).mean(0)
    helps = leads.clip(0, _MOST_HELP)
    stand_out = (leads >= _LEAST_LEAD) & (leads + (helps.sum() - helps) / (len(leads) - 1) >= _SEEN)
    return stand_out & (scores[surest].mean(0)[stand_out] >= _FITS).any()


def _margins(scores: Floats) -> Floats:
    """Each class's, over its strongest rival."""
    second, best = np.sort(scores, 1)[:, -2:, None].swapaxes(0, 1)
    return scores - np.where(scores == best, second, best)


def _surest(margins: Floats) -> NDArray[np.intp]:
    """The rows of each class's surest pictures, in its column."""
    return np.argsort(-margins, axis=0, kind="stable")[:_SUREST]
