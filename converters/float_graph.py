"""From a network's ONNX to the float graph of a bundle: fixed shapes, uint8 pixels in, normalisation inside."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from converters.errors import ConversionError
from converters.quantise.equalise import CENTRED
from converters.quantise.layers import find_layers
from converters.recipe import Network
from edge_runtime.engines.graph import Array, Graph, Node

OPSET = 18


def float_graph(model: onnx.ModelProto, network: Network) -> bytes:
    """`model` takes one normalised picture, channels first."""
    inner = Graph.parse(_folded(fix_shapes(model, network.view.size)))
    size, source = network.view.size, inner.inputs[0].name
    mean, std = (np.array(each, np.float32) * 255 for each in (network.mean, network.std))
    order = [2, 1, 0] if network.channels == "bgr" else [0, 1, 2]
    readers = inner.consumers()[source]
    first = find_layers(inner).get(readers[0].output) if len(readers) == 1 else None
    first = first if first and first.groups == 1 else None

    graph = inner.emptied()
    graph.inputs = [helper.make_tensor_value_info("pixels/rgb", TensorProto.UINT8, [1, size, size, 3])]
    # TensorRT takes uint8 only straight into a Cast.
    pixels = graph.add("Cast", ["pixels/rgb"], "pixels/float", to=TensorProto.FLOAT)
    pixels = graph.add("Transpose", [pixels], "pixels/planes", perm=[0, 3, 1, 2])
    pixels = graph.add("Sub", [pixels, _of_channels(mean[order])], CENTRED if first else "pixels/shifted")
    if not first:
        if network.channels == "bgr":
            pixels = graph.add("Gather", [pixels, np.array(order)], "pixels/bgr", axis=1)
        graph.add("Mul", [pixels, _of_channels(1 / std)], source)
    for node in inner.nodes:
        if first and node.output == first.name:
            weight = np.ascontiguousarray((first.weight / _of_channels(std))[:, order])
            graph.add("Conv", [CENTRED, weight, first.bias], node.output, **node.attributes)
        elif node.op == "BatchNormalization":
            _add_batch_norm(graph, node, inner)
        else:
            graph.nodes.append(node)
    return graph.serialise()


def fix_shapes(model: onnx.ModelProto, size: int) -> onnx.ModelProto:
    constants = {each.name for each in model.graph.initializer}
    inputs = [each.type.tensor_type for each in model.graph.input if each.name not in constants]
    wanted, shapes = [1, 3, size, size], [[each.dim_value or "any" for each in one.shape.dim] for one in inputs]
    fits = len(inputs) == 1 and len(shapes[0]) == 4 and all(a in ("any", b) for a, b in zip(shapes[0], wanted))  # noqa: B905
    if not fits or inputs[0].elem_type != TensorProto.FLOAT:
        found = ", ".join(
            f"{helper.tensor_dtype_to_np_dtype(one.elem_type)} {shape}"
            for one, shape in zip(inputs, shapes, strict=True)
        )
        raise ConversionError(f"the network must take one float32 input of {wanted} (view.size), but takes {found}")
    for dimension, length in zip(inputs[0].shape.dim, wanted, strict=True):
        dimension.dim_value = length
    for node in model.graph.node:
        if node.domain not in ("", "ai.onnx"):
            raise ConversionError(f"the network uses {node.domain}.{node.op_type}, which is no standard ONNX operator")
        if node.op_type in ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear"):
            raise ConversionError("the network is quantised already; give the float one")
        if node.op_type in ("If", "Loop", "Scan"):
            raise ConversionError(f"the network has control flow ({node.op_type}); export it for one fixed input size")
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    return model if opset >= OPSET else onnx.version_converter.convert_version(model, OPSET)


def _folded(model: onnx.ModelProto) -> bytes:
    """Constants worked out and batch norms merged into convolutions. This level keeps to standard operators."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "folded.onnx"))
        onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return Path(options.optimized_model_filepath).read_bytes()


def _add_batch_norm(graph: Graph, node: Node, inner: Graph) -> None:
    """One that follows no convolution, as in DenseNet, becomes a depthwise one, which the engines run in INT8."""
    producers, source = inner.producers(), node.inputs[0]
    while source in producers and producers[source].op in ("Concat", "Add", "Relu"):
        source = producers[source].inputs[0]
    is_map = source in producers and producers[source].op in ("Conv", "MaxPool", "AveragePool")
    if not is_map or len(producers[source].attributes.get("kernel_shape", ())) != 2:
        graph.nodes.append(node)
        return
    scale, shift, mean, variance = (inner.constants[name] for name in node.inputs[1:])
    gain = scale / np.sqrt(variance + np.float32(node.attributes.get("epsilon", 1e-5)))
    operands = [gain.reshape(-1, 1, 1, 1), shift - mean * gain]
    graph.add("Conv", [node.inputs[0], *operands], node.output, group=len(gain), kernel_shape=[1, 1])


def _of_channels(values: Array) -> Array:
    return values.reshape(1, 3, 1, 1)
