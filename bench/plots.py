"""Plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from edgeunidg.files import replacing

_COLOURS = {"none": "#444444", "unidg-live": "#0072b2", "tent": "#d55e00", "unidg": "#cc79a7"}


def accuracy_over_time(panels: Mapping[str, Mapping[str, Sequence[bool]]], path: Path) -> None:
    """A panel for each title, with a line for each method: which of its frames were right, in order."""
    figure = Figure(figsize=(8, 1 + 2.8 * len(panels)), layout="constrained")
    for row, (title, methods) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(len(panels), 1, row)
        window = max(1, min(map(len, methods.values())) // 12)
        for method, correct in methods.items():
            accuracy = np.convolve(np.array(correct, float), np.full(window, 100 / window), "valid")
            axes.plot(np.arange(len(accuracy)) + window / 2, accuracy, label=method, color=_COLOURS.get(method))
        axes.set_title(title, parse_math=False)
        axes.set(xlabel="Frame", ylabel=f"Accuracy over {window} frames (%)", ylim=(-2, 102))
        axes.grid(alpha=0.3)
        axes.legend(loc="best")
    with replacing(path) as temporary:
        figure.savefig(temporary, dpi=110)
