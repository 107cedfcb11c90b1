"""The export that goes on adapting: a graph for each pass of `unidg-live` without gradients."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from edgeunidg.adaptation.live.passes import Named, Passes
from edgeunidg.exporters.export import TOLERANCE, patches
from edgeunidg.exporters.live_format import CENTRE, FORMAT_VERSION, NEXT, PROTOTYPES, Description
from edgeunidg.exporters.runtime import ParityError, open_graph
from edgeunidg.exporters.tracing import constants, trace_stateful
from edgeunidg.models.classifier import Classifier

CHECKED_STEPS = 3
_CHECKED_FRAMES = 6  # before each


def convert_live(
    model: Classifier, passes: Passes, fingerprint: str, statistics: str | None, adapted: dict[str, Any] | None
) -> tuple[dict[str, bytes], float]:
    """Checked graphs by name, and their largest error."""
    functions: dict[str, Callable[..., Named]] = {
        "reference": passes.reference,
        "encoder": passes.encode,
        "predict": passes.judge,
        "hold": passes.hold,
        "learn": passes.study,
    }
    count, (classes, width) = passes.learn_batch, model.head.weight.shape
    one = {"features": torch.ones(1, width), "adapted": torch.ones(1, width)}
    examples = {
        "reference": {"images": model.blank(2)},
        "encoder": {"images": model.blank(2)},
        "predict": {"images": model.blank(1), **one, "offered": torch.ones(1, dtype=torch.bool)},
        "hold": one,
        "learn": {
            "images": model.blank(count),
            "adapted": torch.ones(count, width),
            "beliefs": torch.full((count, classes), 1 / classes),
            "new": torch.ones(count),
        },
    }
    traced = {
        name: trace_stateful(function, examples[name], passes.state, any_batch=name in ("reference", "encoder"))
        for name, function in functions.items()
    }
    graphs = {name: graph.SerializeToString() for name, graph in traced.items()}
    read = {value.name for graph in traced.values() for value in graph.graph.input}
    first = {name: x for name, x in passes.state.items() if name in {*read, *passes.saved}}
    if source := model.statistics:
        first |= {PROTOTYPES: source.prototypes, CENTRE: source.centre}
    start = constants(first, traced["hold"].ir_version)
    hashes = {name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()}
    about = (list(model.classes), model.resize.stored(), fingerprint, statistics, count, passes.saved, adapted, hashes)
    metadata = asdict(Description(FORMAT_VERSION, *about, model.from_words, sorted(model.trained_on)))
    onnx.helper.set_model_props(start, {key: json.dumps(value) for key, value in metadata.items()})
    graphs["start"] = start.SerializeToString()
    return graphs, _check(model, passes, functions, graphs)


@torch.no_grad()
def _check(
    model: Classifier, passes: Passes, functions: Mapping[str, Callable[..., Named]], graphs: Mapping[str, bytes]
) -> float:
    """Both adapt to the same frames, each from its own state. Every result and every tensor of state must agree."""
    sessions = {name: open_graph(graph, torch.get_num_threads()) for name, graph in graphs.items()}
    state: dict[str, Any] = {}
    errors, generator = [0.0], torch.Generator().manual_seed(0)

    def run(name: str, **arguments: Tensor) -> Named:
        session, given = sessions[name], state | {key: x.numpy() for key, x in arguments.items()}
        values = session.run(None, {x.name: given[x.name] for x in session.get_inputs()})
        found = dict(zip((x.name for x in session.get_outputs()), values, strict=True))
        state.update({key.removeprefix(NEXT): x for key, x in found.items() if key.startswith(NEXT)})
        results = functions[name](**arguments) if name in functions else {}
        expected = results | {NEXT + key: x for key, x in passes.state.items()}
        for key in expected.keys() & found.keys():
            errors.append(_error(found[key], expected[key].numpy()))
            if not errors[-1] <= TOLERANCE:
                raise ParityError(f"{key} from {name}.onnx differs from torch by {errors[-1]:.2g}")
        return results

    run("start")
    for _ in range(CHECKED_STEPS):
        images = patches(model, passes.learn_batch, generator)
        seen = run("reference", images=images[:_CHECKED_FRAMES]) | run("encoder", images=images[:_CHECKED_FRAMES])
        for row in range(_CHECKED_FRAMES):
            frame = {key: x[row : row + 1] for key, x in seen.items()}
            run("predict", images=images[row : row + 1], **frame, offered=torch.tensor([row != 2]))
        run("hold", **frame)
        rows = torch.arange(len(images)) % _CHECKED_FRAMES
        beliefs = (5 * torch.rand(len(images), len(model.classes), generator=generator)).softmax(1)
        run("learn", images=images, adapted=seen["adapted"][rows], beliefs=beliefs, new=(rows > 0).float())
    return max(errors)


def _error(found: Any, expected: Any) -> float:
    """Relative to the largest value, if that is over 1. A bank marks its empty slots with infinity."""
    if found.shape != expected.shape or found.dtype != expected.dtype:
        return np.inf
    found, expected = (np.nan_to_num(x.astype(np.float32), nan=np.nan, posinf=-1) for x in (found, expected))
    return float(abs(found - expected).max() / max(1, abs(expected).max()))
