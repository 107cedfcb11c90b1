"""ONNX export, its parity check, and ONNX Runtime sessions."""
