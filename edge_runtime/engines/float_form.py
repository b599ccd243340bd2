"""An INT8 graph in float arithmetic: the precision to fall back on where integer kernels give wrong answers."""

import numpy as np

from edge_runtime.engines.graph import Array, Graph, Node


def float_form(quantised: bytes) -> bytes:
    """The same weights and the same clipping, with no rounding of activations."""
    source = Graph.parse(quantised)
    graph, producers = source.emptied(), source.producers()
    for node in source.nodes:
        if node.op != "DequantizeLinear":
            graph.nodes.append(node)
        elif node.inputs[0] in source.constants:
            graph.constants[node.output] = dequantised(source, node)
        else:
            step, zero = (float(source.constants[name]) for name in node.inputs[1:])
            bounds = [np.array((level - zero) * step, np.float32) for level in (0, 255)]
            graph.add("Clip", [producers[node.inputs[0]].inputs[0], *bounds], node.output)
    return graph.serialise()


def dequantised(graph: Graph, node: Node) -> Array:
    """The weights or the bias that a DequantizeLinear of constants stands for."""
    levels, steps = (graph.constants[name] for name in node.inputs[:2])
    return np.asarray(levels.astype(np.float32) * steps.reshape(-1, *(1,) * (levels.ndim - 1)))
