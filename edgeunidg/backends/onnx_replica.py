"""Predicting with the adapted weights through ONNX Runtime, on the CPU."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch
from torch import Tensor

from edgeunidg.adaptation.engine import CPU, Encoder
from edgeunidg.adaptation.replica import encoder_weights
from edgeunidg.backends.cache import cached_graph
from edgeunidg.backends.reference import skipping_repeats
from edgeunidg.errors import first_line, out_of_memory
from edgeunidg.exporters.session import Session
from edgeunidg.exporters.template import Template, check_template, make_template
from edgeunidg.models.classifier import Classifier

log = logging.getLogger(__name__)


class OnnxReplica:
    """A new session for each step's weights. While those are the source's, it shares the reference's run."""

    def __init__(self, model: Classifier, reference: Encoder, batch_size: int) -> None:
        graph = cached_graph("adapted", model, partial(make_template, model), partial(check_template, model=model))
        self._template, self._source = Template(graph), encoder_weights(model)
        self._run = self._reference = reference
        self._batch_size = batch_size
        # A session's threads get the priority of the thread that makes it, and the learner's is low.
        self._maker = ThreadPoolExecutor(1, "onnx-sessions")
        self._maker.submit(int).result()  # starts it from here

    def __call__(self, images: Tensor) -> Tensor:
        return self._run(images)

    def prepare(self, model: Classifier) -> Callable[[], None]:
        run = self._reference
        if not all(map(torch.equal, self._source, encoder_weights(model))):
            graph = self._template.fill(model.encoder.state_dict())
            run = skipping_repeats(self._maker.submit(Session, graph, CPU, self._batch_size).result())
        return partial(setattr, self, "_run", run)


def open_replica(model: Classifier, reference: Encoder, batch_size: int) -> OnnxReplica | None:
    try:
        return OnnxReplica(model, reference, batch_size)
    except Exception as error:
        if out_of_memory(error):
            raise
        log.warning("The adapted encoder runs in torch, as it cannot be exported: %s.", first_line(error))
        return None
