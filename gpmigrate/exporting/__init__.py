"""Writes a model as an ONNX graph, and checks the result."""
