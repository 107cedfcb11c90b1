"""The general encoder's graph, as its writer and its runner both know it."""

from pathlib import Path

FORMAT_VERSION = 1
SIDE = 128
SHIPPED = Path(__file__).with_name("mobilenet-v3-stages.onnx")
"""The default backbone's, without its weights."""
