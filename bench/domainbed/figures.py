"""The paper's figures, from our results, as SVG. Names from users' folders stay out of them, in captions and keys."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from edgeunidg.bench.domainbed.scores import Group, Line

_MAPPED = ("none", "tent", "tast", "unidg", "unidg-live")
_MOST_CLASSES = 20


@dataclass(frozen=True)
class Plot:
    caption: str
    svg: bytes
    key: dict[str, str] = field(default_factory=dict)
    """Each class's colour."""


def plots(group: Group) -> Iterator[Plot]:
    fixed = [line for line in group.table("methods") if line.row.selection == "fixed"]
    if sigmas := [line for line in group.table("sigma") if line.mean]:
        yield _sigma(sigmas)
    for target in group.targets:
        yield from _curves(fixed, target)
    for target in group.targets:
        yield from _maps(fixed, target)


def _colour(index: int) -> str:
    """Ten strong colours, and then ten pale ones."""
    return to_hex(colormaps["tab20"](2 * index % 20 + index // 10 % 2))


def _sigma(lines: list[Line]) -> Plot:
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes, scores = figure.add_subplot(), [line.mean for line in lines if line.mean]
    labels = [line.row.label for line in lines]
    axes.errorbar(labels, [s.mean for s in scores], [s.error or 0 for s in scores], marker="o", capsize=3)
    axes.set(xlabel="sigma", ylabel="Accuracy (%)")
    axes.grid(alpha=0.3)
    return Plot("unidg by sigma, with standard errors (the paper's Figure 6)", _svg(figure))


def _curves(lines: list[Line], target: str) -> Iterator[Plot]:
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.add_subplot()
    for index, line in enumerate(lines):
        curves = [cell.result["curve"] for cell in line.cells if cell.result and cell.source.target == target]
        if curves:
            seen = curves[0][0][len(curves[0][0]) // 15 :]  # the first few images would set the scale
            values = np.mean([np.interp(seen, *curve) for curve in curves], axis=0)
            bold = {"none": "black", "unidg-live": "#0072b2"}.get(line.row.method)
            axes.plot(seen, values, label=line.row.label, color=bold or _colour(index + 1), lw=2.5 if bold else 1.2)
    if axes.lines:
        axes.set(xlabel="Images seen", ylabel="Accuracy so far (%)")
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
        yield Plot(f"{target}: cumulative accuracy, mean over seeds (the paper's Figure 5)", _svg(figure))


def _maps(lines: list[Line], target: str) -> Iterator[Plot]:
    maps = {
        line.row.method: cell.result["map"]
        for line in lines
        for cell in line.cells
        if line.row.method in _MAPPED and cell.source.target == target and cell.result and cell.result.get("map")
    }
    if not maps:
        return
    classes = sorted({name for points in maps.values() for *_, name in points})
    key = {name: _colour(index) for index, name in enumerate(classes[:_MOST_CLASSES])}
    figure = Figure(figsize=(2.4 * len(maps), 2.6), layout="constrained")
    for column, (method, points) in enumerate(maps.items(), 1):
        axes = figure.add_subplot(1, len(maps), column)
        x, y, names = zip(*points, strict=True)
        axes.scatter(x, y, s=6, c=[key.get(name, "#dddddd") for name in names], rasterized=True)
        axes.set(title=method, xticks=[], yticks=[])
    others = f"; {len(classes) - len(key)} more classes are grey" * (len(classes) > len(key))
    caption = f"{target}: t-SNE of the encoder's features after adapting, by true class{others} (the paper's Figure 7)"
    yield Plot(caption, _svg(figure), key)


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150)
    return file.getvalue()
