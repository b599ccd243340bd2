"""A bundle is one versioned file: ONNX models and all that gives them meaning."""
