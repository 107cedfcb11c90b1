"""Fitting a model to a few pictures that are held in memory. Retraining and a first model both do it this way."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from edgeunidg import types
from edgeunidg.adaptation.losses import unit_margin
from edgeunidg.models.classifier import Classifier, SourceStatistics
from edgeunidg.models.statistics import measure
from edgeunidg.training.augment import jostle
from edgeunidg.training.dataset import Example, batches, readable

_FIELD, _SOURCE = 24, 8  # images a step
_MARGIN = 0.5
_TRANSFORMER_LR = 1e-5  # a BatchNorm model's rate would wreck what it was pretrained to see
_MEASURED, _FIELD_SHARE = 640, 0.75  # images, for the new source statistics

Labelled = tuple[Tensor, Tensor]
Progress = Callable[[float], None]


def part(progress: Progress, index: int, parts: int) -> Progress:
    return lambda share: progress((index + share) / parts)


def usable(examples: Sequence[types.Example]) -> dict[str, Example]:
    """Those that can be read, by id."""
    ids = {Example(x.path, x.label, ""): x.id for x in examples}
    return {ids[example]: example for example in readable(list(ids))}


def load(examples: Sequence[Example], classes: Sequence[str], model: Classifier) -> Labelled:
    images, labels = zip(*batches(examples, classes, model.resize), strict=True)
    return torch.cat(images).to(model.scale.device), torch.cat(labels).to(model.scale.device)


def tune(
    model: Classifier,
    field: Labelled,
    source: Labelled | None,
    *,
    steps: int,
    lr: float,
    seed: int,
    progress: Progress,
    reference: Classifier | None = None,
) -> Classifier:
    """BatchNorm stays in the mode that it is in. UniDG's margin holds the features near those of a `reference`."""
    generator = torch.Generator().manual_seed(seed % 2**63)
    model.requires_grad_(True).encoder.requires_grad_(not model.keeps_encoder)
    delicate = not model.batch_norms() and model.provenance.get("trained_with", {}).get("pretrained", True)
    optimiser = torch.optim.Adam(model.head.parameters(), lr)
    optimiser.add_param_group({"params": model.encoder.parameters(), "lr": _TRANSFORMER_LR if delicate else lr})
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    for step in range(steps):
        parts = [_draw(field, _FIELD, generator), *([_draw(source, _SOURCE, generator)] if source else [])]
        images, labels = map(torch.cat, zip(*parts, strict=True))
        features = model.features(images := jostle(images, generator))
        loss = F.cross_entropy(model.head(features), labels)
        if reference and not model.keeps_encoder:
            with torch.no_grad():
                held = reference.features(images)
            loss = loss + _MARGIN * unit_margin(features, held).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        progress((step + 1) / steps)
    return model.eval()


def new_statistics(model: Classifier, field: Labelled, source: Labelled | None) -> SourceStatistics:
    generator = torch.Generator().manual_seed(0)
    images, labels = _draw(field, round(_MEASURED * (_FIELD_SHARE if source else 1)), generator)
    images = jostle(images, generator)
    if source:
        more = _draw(source, _MEASURED - len(labels), generator)
        images, labels = torch.cat([images, more[0]]), torch.cat([labels, more[1]])
    return measure(model, zip(images.split(32), labels.cpu().split(32), strict=True))


@torch.no_grad()
def guesses(model: Classifier, images: Tensor) -> list[str]:
    return [model.classes[index] for part in images.split(32) for index in model(part).argmax(1).tolist()]


def _draw(labelled: Labelled, count: int, generator: torch.Generator) -> Labelled:
    images, labels = labelled
    weights = labels.cpu().bincount()[labels.cpu()].float() ** -0.5  # halfway to even classes
    rows = torch.multinomial(weights, count, replacement=True, generator=generator)
    return images[rows], labels[rows]
