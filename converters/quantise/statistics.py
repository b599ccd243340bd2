"""One pass of the float graph over the calibration inputs, which gathers all that quantisation needs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime

from converters.quantise.layers import Layer, find_layers
from edge_runtime.engines.graph import Array, Graph

_PATCHES = 6000  # sampled for each layer, over all the inputs


@dataclass(frozen=True)
class Tally:
    """Of one tensor: calibration inputs x channels."""

    shape: tuple[int, ...]
    low: Array
    high: Array
    mean: Array

    @property
    def peaks(self) -> Array:
        return np.asarray(np.maximum(self.high, -self.low))

    def scaled(self, divisors: Array) -> "Tally":
        return Tally(self.shape, self.low / divisors, self.high / divisors, self.mean / divisors)


@dataclass(frozen=True)
class Statistics:
    tallies: dict[str, Tally]  # of every float tensor that has channels
    patches: list[Array]  # for each layer in turn: groups x samples x the values under its kernel


def float_session(graph: Graph, outputs: Sequence[str]) -> onnxruntime.InferenceSession:
    """Runs the graph, its rounding included, in float arithmetic, and gives any of its tensors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    exposed = replace(graph, outputs=[onnx.ValueInfoProto(name=name) for name in outputs])
    return onnxruntime.InferenceSession(exposed.serialise(), options, providers=["CPUExecutionProvider"])


def gather_statistics(graph: Graph, inputs: Sequence[Array]) -> Statistics:
    layers = find_layers(graph)
    names = [name for node in graph.nodes for name in node.outputs if name]
    session = float_session(graph, names)
    rng = np.random.default_rng(0)
    rows, patches, shapes = defaultdict(list), defaultdict(list), {}
    for batch in inputs:
        tensors = dict(zip(names, session.run(names, {graph.inputs[0].name: batch}), strict=True))
        for name, tensor in tensors.items():
            if tensor.dtype == np.float32 and tensor.ndim >= 2 and tensor.size:
                channels = np.moveaxis(tensor, 1, 0).reshape(tensor.shape[1], -1)
                rows[name].append((channels.min(axis=1), channels.max(axis=1), channels.mean(axis=1)))
                shapes[name] = tensor.shape
        for name, layer in layers.items():
            sampled = _sample_patches(layer, tensors[layer.source], tensors[name].shape, _PATCHES // len(inputs), rng)
            patches[name].append(sampled)
    return Statistics(
        {name: Tally(shape, *np.stack(rows[name], axis=1)) for name, shape in shapes.items()},
        [np.concatenate(patches.pop(name), axis=1) for name in layers],
    )


def _sample_patches(layer: Layer, source: Array, shape: tuple[int, ...], count: int, rng: np.random.Generator) -> Array:
    """What the kernel covers at `count` places of an output of this shape."""
    if layer.node.op == "Gemm":
        return source[None]
    settings = layer.node.attributes
    places = rng.choice(shape[2] * shape[3], min(max(count, 1), shape[2] * shape[3]), replace=False)
    rows, columns = (
        place[:, None] * settings.get("strides", (1, 1))[axis]
        + np.arange(layer.weight.shape[2 + axis]) * settings.get("dilations", (1, 1))[axis]
        - settings.get("pads", (0, 0))[axis]
        for axis, place in enumerate(np.divmod(np.sort(places), shape[3]))
    )
    rows, columns, (height, width) = rows[:, :, None], columns[:, None, :], source.shape[2:]
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    covered = source[0].reshape(source.shape[1], -1).take(rows * width + columns, axis=1, mode="clip") * inside
    return np.asarray(np.moveaxis(covered, 1, 0).reshape(len(places), layer.groups, -1).swapaxes(0, 1))
