"""A label for a camera's present picture corrects those that were given a moment ago, while it showed the same."""

import time
from contextlib import suppress

from edgeunidg.errors import UserError
from edgeunidg.pictures.signature import signature, unchanged
from edgeunidg.teaching.learner import Learner
from edgeunidg.teaching.pictures import Picture
from edgeunidg.types import Example

_A_MOMENT_S = 600.0
_FRAMES, _SAMPLES = 128, 8  # far enough apart to have keyframes between them, which change a picture most


def contradicted(learner: Learner, taught: Example, picture: Picture) -> list[Example]:
    """The recent examples of the same region that show this picture under another label."""
    since, place = time.time() - _A_MOMENT_S, (picture.origin.camera, picture.origin.region)
    rivals = [
        example
        for example in learner.snapshot.examples.values()
        if example.label != taught.label
        and (example.origin.camera, example.origin.region) == place
        and (example.origin.taught or 0) > since
    ]
    if not rivals:
        return []
    frames = learner.pool.recent(picture.origin.region)[-_FRAMES:]
    lately = [signature(frame.image) for frame in frames[:: max(1, len(frames) // _SAMPLES)]]
    now, found = signature(picture.image), []
    for rival in rivals:
        with suppress(UserError):  # it has been withdrawn this moment
            if unchanged(signature(learner.picture(rival.id).image), now, lately):
                found.append(rival)
    return found
