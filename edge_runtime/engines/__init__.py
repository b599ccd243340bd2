"""Runs ONNX graphs. Each back end has a file, and is imported only when used."""
