"""Post-training quantisation of an ONNX graph to INT8, in the Q/DQ form that every engine starts from."""
