"""The layers that have weights to quantise: convolutions, and fully connected layers seen as 1 x 1 convolutions."""

from dataclasses import dataclass

import numpy as np

from edge_runtime.engines.graph import Array, Graph, Node


@dataclass(frozen=True, eq=False)
class Layer:
    node: Node
    weight: Array  # outputs x inputs of one group x the kernel's axes, if it has any
    bias: Array

    @property
    def name(self) -> str:
        return self.node.output

    @property
    def source(self) -> str:
        return self.node.inputs[0]

    @property
    def groups(self) -> int:
        return int(self.node.attributes.get("group", 1))

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.groups == len(self.weight) and self.weight.shape[1] == 1

    @property
    def matrix(self) -> Array:
        """The weights as groups x outputs x the values under the kernel."""
        return self.weight.reshape(self.groups, len(self.weight) // self.groups, -1)

    def under_kernel(self, of_channels: Array) -> Array:
        """Spreads a value for each input channel to groups x the values under the kernel."""
        return np.repeat(of_channels, self.weight[0, 0].size).reshape(self.groups, -1)


def find_layers(graph: Graph) -> dict[str, Layer]:
    """By the name of their output, in the order in which they run."""
    layers = {}
    for node in graph.nodes:
        if node.op not in ("Conv", "Gemm") or not all(name in graph.constants for name in node.inputs[1:]):
            continue
        weight, settings = graph.constants[node.inputs[1]], node.attributes
        if node.op == "Gemm":
            if settings.get("transA") or (settings.get("alpha", 1), settings.get("beta", 1)) != (1, 1):
                continue
            weight = weight if settings.get("transB") else np.ascontiguousarray(weight.T)
            node = Node("Gemm", node.inputs, node.outputs, {"transB": 1})
        elif weight.ndim != 4 or settings.get("auto_pad", b"NOTSET") != b"NOTSET":
            continue
        bias = graph.constants[node.inputs[2]] if len(node.inputs) > 2 else np.zeros(1, np.float32)
        if bias.size in (1, len(weight)):
            layers[node.output] = Layer(node, weight, np.broadcast_to(bias.reshape(-1), len(weight)))
    return layers


def find_heads(graph: Graph, layers: dict[str, Layer]) -> set[str]:
    """The last layers before the outputs. They cost next to nothing, and their rounding would show in every score."""
    reached = {each.name for each in graph.outputs}
    for node in reversed(graph.nodes):
        if node.output not in layers and reached.intersection(node.outputs):
            reached.update(node.inputs)
    # A backbone that ends in a residual sum is no head, however near the output it is.
    return {
        name for name in reached & layers.keys() if len(layers[name].weight) <= 32 or layers[name].node.op == "Gemm"
    }
