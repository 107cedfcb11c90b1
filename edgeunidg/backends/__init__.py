"""What runs a step: eager torch, CUDA graphs, ONNX Runtime and TensorRT. Above this, data is numpy."""
