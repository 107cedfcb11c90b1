"""A teacher model in the place of the person. Its budget is a number of answers, so that a run can be repeated."""

import logging
from collections.abc import Sequence
from pathlib import Path

from edgeunidg.bench.sites.recordings import Moment
from edgeunidg.config import PredictorConfig
from edgeunidg.pictures.decoding import read_image
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.runtime.teacher import Teacher
from edgeunidg.types import Pixels

log = logging.getLogger(__name__)

_A_VISIT = 16  # moments


class TeacherModel:
    """It is never shown a true label."""

    def __init__(self, student: Path, config: PredictorConfig) -> None:
        self._student, self._config = student, config
        self.given: list[tuple[Pixels, str]] = []
        self.seconds = 0.0

    def attend(self, predictor: Predictor, moments: Sequence[Moment], budget: int) -> list[str]:
        """Returns the labels that the pictures got, each before its answer."""
        student, labels = make_loader(self._student, self._config), []
        teacher = Teacher(predictor._learner, student, self._config, lambda _, text: log.info("%s.", text))
        for done, moment in enumerate(moments, 1):
            labels += [p.label for p in predictor.predict_batch(image for image, _ in moment)]
            if done % _A_VISIT == 0 or done == len(moments):
                while teacher.answers < budget * done // len(moments) and teacher.work():
                    pass
        self.given, self.seconds = [(read_image(x.path), x.label) for x in predictor.examples()], teacher.seconds
        return labels
