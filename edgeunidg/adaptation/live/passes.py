"""`unidg-live` without gradients, cut into the passes that an export has a graph for."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from edgeunidg.adaptation.adapter import Learning
from edgeunidg.adaptation.engine import CPU, Engine
from edgeunidg.adaptation.live.adapter import UniDGLive
from edgeunidg.adaptation.live.novelty import Novelty
from edgeunidg.adaptation.replica import copy_all
from edgeunidg.adaptation.shift import Shift
from edgeunidg.models.classifier import Classifier

Named = dict[str, Tensor]


class Passes(UniDGLive):
    """Each takes and gives tensors by the names in docs/formats.md, and changes `state` in place."""

    parts = replace(UniDGLive.parts, novelty=partial(Novelty, headroom=1))

    def __init__(self, model: Classifier, engine: Engine) -> None:
        super().__init__(model, engine.place(model).features, engine, 1, learning=Learning(gradients="none"))
        self._signal = Shift(model, CPU)
        # The queue is the caller's business.
        own = {f"adapter.{name}": x for name, x in self.named_buffers() if not name.startswith("queue.")}
        self.state = own | dict(self._signal.named_buffers("shift"))
        self.saved = [*self.state_dict(prefix="adapter."), *self._signal.state_dict(prefix="shift.")]
        self.adapts, self.learn_batch = self._adapts, self._learning.batch

    def take_over(self, learnt: UniDGLive) -> Named:
        """Go on from what was learnt with any gradients. Returns the weights that those changed, which now stay put."""
        own, theirs = dict(self._model.named_parameters()), dict(learnt._model.named_parameters())
        changed = {name: x.detach() for name, x in theirs.items() if not torch.equal(x, own[name])}
        copy_all([own[name] for name in theirs], list(theirs.values()))
        state = learnt.state_dict()
        self.restore({name: state[name] for name in self.state_dict()})
        self._signal.restore(self._shift.state_dict())
        return changed

    def reference(self, images: Tensor) -> Named:
        return {"features": self._reference(images)}

    def encode(self, images: Tensor) -> Named:
        if self._updater.correction:
            self._updater.correction.share_out()
        return {"adapted": self._model.features(images)}

    def judge(self, images: Tensor, features: Tensor, adapted: Tensor, offered: Tensor) -> Named:
        """One frame."""
        self._novelty.forget()
        self._scores = self._updater.prototypes.scores
        verdict = self._judge(images, features, adapted, offered if self._adapts else offered & ~offered)
        logits = verdict.logits if self._adapts else self._frozen_head(features)
        return verdict._asdict() | self._labels(logits, features)

    def hold(self, features: Tensor, adapted: Tensor) -> Named:
        """One frame, with nothing learnt from it."""
        if not self._adapts:
            return self._labels(self._frozen_head(features), features)
        logits = self._alone(features, adapted, self._updater.prototypes.scores, self._shift.latest)
        return self._labels(logits, features)

    def study(self, images: Tensor, adapted: Tensor, beliefs: Tensor, new: Tensor) -> Named:
        """One step, on a whole minibatch."""
        self._updater.step(images, adapted, beliefs, new)
        self._count_step(self.learn_batch)
        return {}

    def _labels(self, logits: Tensor, features: Tensor) -> Named:
        return {"logits": logits, "frozen_logits": self._frozen_head(features), "shift": self._signal(features)}
