"""Writes a model as a Python module, a workbook, a folder of tables or an ONNX graph, and checks the result."""
