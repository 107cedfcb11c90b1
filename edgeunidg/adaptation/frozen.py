"""`none`: the model as it was trained."""

from torch import Tensor

from edgeunidg.adaptation.base import Adapter


class Frozen(Adapter):
    def step(self, images: Tensor) -> Tensor:
        return self.predict(images)

    def predict(self, images: Tensor) -> Tensor:
        return self._model.head(self._reference(images))

    def _capture(self, images: Tensor) -> None:
        self.step(images)
