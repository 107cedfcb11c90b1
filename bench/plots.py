"""Plots."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from edgeunidg.files import replacing

_COLOURS = {"none": "#444444", "unidg-live": "#0072b2", "tent": "#d55e00", "unidg": "#cc79a7"}


@dataclass(frozen=True)
class Panel:
    title: str
    frames: Sequence[float]
    accuracy: Mapping[str, Sequence[float]]
    """By method, in percent, around each of `frames`."""
    shift: Sequence[float] | None = None


def accuracy_over_time(panels: Sequence[Panel], path: Path) -> None:
    figure = Figure(figsize=(9, 0.8 + 2.8 * len(panels)), layout="constrained")
    for row, panel in enumerate(panels, 1):
        axes = figure.add_subplot(len(panels), 1, row)
        for method, accuracy in panel.accuracy.items():
            axes.plot(panel.frames, accuracy, label=method, color=_COLOURS.get(method))
        if panel.shift is not None:
            axes.fill_between(
                panel.frames, [100 * x for x in panel.shift], color="#e69f00", alpha=0.3, label="shift (%)"
            )
        axes.set_title(panel.title.encode(errors="replace").decode(), parse_math=False)
        axes.set(xlabel="Frame", ylabel="Accuracy (%)", ylim=(-2, 102))
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    _save(figure, path)


def accuracy_by_labels(panels: Mapping[str, Mapping[str, Sequence[tuple[int, float]]]], path: Path) -> None:
    """A panel for each title, with a line of (labels, accuracy) for each name. One without labels is a level."""
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(2 + 3.2 * columns, 3 * rows), layout="constrained")
    for index, (title, lines) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index)
        for number, (name, points) in enumerate(lines.items()):
            if any(labels for labels, _ in points):
                axes.plot(*zip(*points, strict=True), "o-", label=name, color=f"C{number}", markersize=4)
            else:
                axes.axhline(points[0][1], linestyle="--", label=name, color=f"C{number}")
        axes.set_title(title.encode(errors="replace").decode(), parse_math=False)
        axes.set(xlabel="Labels", ylabel="Accuracy (%)", xlim=(0, None))
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    _save(figure, path)


def bars(panels: Mapping[str, Sequence[tuple[str, str, float]]], title: str, path: Path) -> None:
    """A panel for each axis label, with a bar for each (name, method, value)."""
    heights = [len(rows) + 2 for rows in panels.values()]
    figure = Figure(figsize=(9, 0.6 + 0.35 * sum(heights)), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize=10)
    grid = figure.add_gridspec(len(panels), height_ratios=heights)
    for index, (label, rows) in enumerate(panels.items()):
        names, methods, values = zip(*rows, strict=True)
        axes = figure.add_subplot(grid[index])
        axes.bar_label(axes.barh(names, values, color=[_COLOURS[method] for method in methods]), fmt="%.1f", padding=3)
        axes.set(xlabel=label, xmargin=0.1)
        axes.invert_yaxis()
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
