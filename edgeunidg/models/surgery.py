"""Putting other layers in a model."""

from collections.abc import Mapping

from torch import nn


def swap_modules(model: nn.Module, replacements: Mapping[nn.Module, nn.Module]) -> None:
    """Each keeps its name and its place in the order."""
    for parent in list(model.modules()):
        for name, child in parent._modules.items():  # `named_children` gives a shared layer only once
            if child is not None and child in replacements:
                setattr(parent, name, replacements[child])
