"""A teacher model in the place of the person. Its budget is a number of answers, so that a run can be repeated."""

import logging
from collections.abc import Sequence
from pathlib import Path

from edgeunidg.bench.sites.recordings import Moment
from edgeunidg.config import PredictorConfig
from edgeunidg.pictures.decoding import read_image
from edgeunidg.runtime.loaders.choice import make_loader
from edgeunidg.runtime.predictor import Predictor
from edgeunidg.runtime.teachers.base import Teacher
from edgeunidg.runtime.teachers.model import ModelTeacher
from edgeunidg.runtime.teachers.words import WordTeacher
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
        """Returns the labels that the pictures got, each before its answer.

        A teacher with a head start spends its budget on the first pictures, as it does beside a camera. It
        leaves when the budget is spent, and the later moments get no labels.
        """
        teacher, labels = self._teacher(predictor), []
        a_visit = max(_A_VISIT, 2 * teacher.a_turn)
        for done, moment in enumerate(moments, 1):
            labels += [p.label for p in predictor.predict_batch(image for image, _ in moment)]
            if done % a_visit == 0 or done == len(moments):
                due = min(budget, done // 2) if teacher.head_start else budget * done // len(moments)
                while teacher.asked < due and teacher.work(due - teacher.asked):
                    pass
            if teacher.head_start and teacher.asked >= budget:
                break
        self.given, self.seconds = [(read_image(x.path), x.label) for x in predictor.examples()], teacher.seconds
        return labels

    def _teacher(self, predictor: Predictor) -> Teacher:
        if self._config.described:
            return WordTeacher(predictor._learner, self._config, _log)
        return ModelTeacher(predictor._learner, make_loader(self._student, self._config), self._config, _log)


def _log(kind: str, detail: str) -> None:
    log.info("%s.", detail)
