"""`none`: the model as it was trained."""

from torch import Tensor

from edgeunidg.adaptation.adapter import Adapter


class NoAdaptation(Adapter):
    per_frame = True

    def step(self, images: Tensor) -> Tensor:
        return self.predict(images)

    def predict(self, images: Tensor) -> Tensor:
        return self._model.head(self._reference(images))

    def _capture(self, images: Tensor) -> None:
        self.step(images)
