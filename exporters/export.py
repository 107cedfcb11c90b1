"""ONNX export. No graph leaves here without having matched torch."""

import inspect
import io
import json
import tempfile
import warnings
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from edgeunidg.errors import UserError, first_line, out_of_memory
from edgeunidg.exporters.runtime import ParityError, onnxruntime
from edgeunidg.exporters.session import Session
from edgeunidg.models.classifier import Classifier

FORMAT_VERSION = 1
BATCH_SIZES = (1, 3)
TOLERANCE = 1e-3
Output = Literal["features", "probabilities"]
FILES: dict[str, Output] = {"reference.onnx": "features", "classifier.onnx": "probabilities"}


@dataclass(frozen=True)
class ExportedFile:
    path: Path
    errors: dict[int, float]
    """By batch size: the largest difference from torch, relative to the largest output if that is over 1."""


@dataclass(frozen=True)
class Adapted:
    """Takes the model's place in the classifier."""

    logits: Callable[[Tensor], Tensor]
    about: dict[str, Any]


def convert(model: Classifier, output: Output, adapted: Adapted | None = None) -> tuple[bytes, dict[int, float]]:
    """A checked graph with a dynamic batch, and its errors."""
    onnxruntime()
    reasons = []
    # Tracing takes a second or two. torch.export takes several times as long, but knows more operators.
    for dynamo in (False, True):
        try:
            graph = trace(model, output, adapted, dynamo=dynamo).SerializeToString()
            return graph, check(graph, model, output, adapted)
        except Exception as error:
            if out_of_memory(error):
                raise
            reasons.append(first_line(error))
    raise UserError(
        f"{model.blueprint.architecture} cannot be exported to ONNX ({'; '.join(dict.fromkeys(reasons))}). "
        "Choose another backbone, or stream it with --reference torch."
    )


def check(graph: bytes, model: Classifier, output: Output, adapted: Adapted | None = None) -> dict[int, float]:
    """The graph's errors against the model at two batch sizes. Raises `ParityError` if one is too large."""
    return compare(Session(graph, torch.device("cpu")), model, output, BATCH_SIZES, TOLERANCE, adapted)


@torch.no_grad()
def compare(
    session: Session,
    model: Classifier,
    output: Output,
    sizes: Iterable[int],
    tolerance: float,
    adapted: Adapted | None = None,
) -> dict[int, float]:
    generator = torch.Generator().manual_seed(0)
    errors = {}
    for size in sizes:
        images = patches(model, size, generator)
        expected = _Graph(model, output, adapted)(images)
        errors[size] = float((session(images) - expected).abs().max() / expected.abs().max().clamp(min=1))
        if not errors[size] <= tolerance:
            raise ParityError(f"at batch size {size} it differs from torch by {errors[size]:.2g}")
    return errors


def patches(model: Classifier, count: int, generator: torch.Generator) -> Tensor:
    """Pictures of patches of colour: white noise is so unlike any photo that some models overflow on it."""
    small = 255 * torch.rand(count, 3, 8, 8, generator=generator)
    images = F.interpolate(small, (model.resize.height, model.resize.width), mode="bilinear")
    return images.permute(0, 2, 3, 1).to(torch.uint8).contiguous()


class _Graph(nn.Module):
    def __init__(self, model: Classifier, output: Output, adapted: Adapted | None) -> None:
        super().__init__()
        self.model, self.output, self.adapted = model, output, adapted

    def forward(self, images: Tensor) -> Tensor:
        if self.output == "features":
            return self.model.features(images)
        return (self.adapted.logits if self.adapted else self.model)(images).softmax(1)


def exportable(model: Classifier) -> Classifier:
    """A copy, built from the layers that timm keeps for export."""
    copy = Classifier(model.blueprint, model.classes, exportable=True)
    copy.load_state_dict(model.state_dict())
    copy.statistics = model.statistics
    return copy


def trace(
    model: Classifier, output: Output, adapted: Adapted | None = None, *, dynamo: bool, weights: bool = True
) -> onnx.ModelProto:
    """An unchecked graph. Without `weights`, those are further inputs."""
    module = _Graph(exportable(model), output, adapted).eval()
    options: dict[str, Any] = {"input_names": ["images"], "output_names": [output]}
    if not weights:
        # Without the last, weights that are equal now would be merged into one.
        options |= {"export_params": False, "do_constant_folding": False, "keep_initializers_as_inputs": True}
    if dynamo:
        options |= {"dynamo": True, "dynamic_shapes": ({0: torch.export.Dim("batch")},), "verbose": False}
    else:
        options |= {
            "opset_version": 17,
            "dynamic_axes": {"images": {0: "batch"}, output: {0: "batch"}},
        }
        if "dynamo" in inspect.signature(torch.onnx.export).parameters:
            options["dynamo"] = False
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(), redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")  # the parity check is the judge
        path = str(Path(folder) / "graph.onnx")
        torch.onnx.export(module, (module.model.blank(2),), path, **options)
        return _describe(onnx.load(path), model, output, adapted)  # with any weights that went to a second file


def _describe(graph: onnx.ModelProto, model: Classifier, output: Output, adapted: Adapted | None) -> onnx.ModelProto:
    batch, width = graph.graph.output[0].type.tensor_type.shape.dim
    batch.dim_param = "batch"
    width.dim_value = model.head.in_features if output == "features" else len(model.classes)
    metadata = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "resize": model.resize.stored(),
        "fingerprint": model.fingerprint(),
        **({"adapted": adapted.about} if adapted else {}),
    }
    onnx.helper.set_model_props(graph, {key: json.dumps(value) for key, value in metadata.items()})
    return graph
