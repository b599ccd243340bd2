"""An INT8 graph in float arithmetic: the precision to fall back on where integer kernels give wrong answers."""

import numpy as np

from edge_runtime.engines.graph import Array, Graph, Node


def float_form(quantised: bytes, *, rounding: bool = True) -> bytes:
    """The same weights, clipping and rounding. The biases were corrected for that rounding, so it has to stay."""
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
            exact = producers[node.inputs[0]].inputs[0]
            if rounding:
                levels = graph.add("Div", [exact, source.constants[node.inputs[1]]], f"{node.output}/steps")
                levels = graph.add("Round", [levels], f"{node.output}/whole")
                exact = graph.add("Mul", [levels, source.constants[node.inputs[1]]], f"{node.output}/rounded")
            graph.add("Clip", [exact, *bounds], node.output)
    return graph.serialise()


def dequantised(graph: Graph, node: Node) -> Array:
    """The weights or the bias that a DequantizeLinear of constants stands for."""
    levels, steps = (graph.constants[name] for name in node.inputs[:2])
    return np.asarray(levels.astype(np.float32) * steps.reshape(-1, *(1,) * (levels.ndim - 1)))
