"""Running the self-adapting export, with numpy and ONNX Runtime alone."""
