"""A bundle's graph as TensorRT can read it: signed activations around zero, float biases, and a Cast first."""

from dataclasses import replace

import numpy as np
from onnx import TensorProto

from edge_runtime.engines.float_form import dequantised
from edge_runtime.engines.graph import Array, Graph, Node


def signed_form(stored: bytes) -> bytes:
    """A tensor that is never negative loses one of its 8 bits, which is why the parity gate judges this form too."""
    source = Graph.parse(stored)
    graph, producers, consumers = source.emptied(), source.producers(), source.consumers()
    pixels = source.inputs[0].name
    renamed = {pixels: graph.add("Cast", [pixels], f"{pixels}/cast", to=TensorProto.FLOAT)}
    graph.constants |= {
        name: each.astype(np.float32) for name, each in source.constants.items() if each.dtype == np.uint8
    }
    # Pixels need all 256 levels, so the layer that reads them stays in float.
    of_pixels = {
        reader.output: node.inputs[0]
        for node in source.nodes
        if node.op == "QuantizeLinear" and producers[node.inputs[0]].op == "Cast"
        for reader in (node, *consumers[node.output])
    }
    for node in source.nodes:
        if node.output in of_pixels:
            renamed[node.output] = of_pixels[node.output]
        elif node.op not in ("QuantizeLinear", "DequantizeLinear"):
            graph.nodes.append(replace(node, inputs=tuple(renamed.get(name, name) for name in node.inputs)))
        elif node.inputs[0] not in source.constants:
            graph.add(node.op, [node.inputs[0], *_signed_grid(source, node)], node.output)
        elif source.constants[node.inputs[0]].dtype == np.int32 or consumers[node.output][0].inputs[0] in of_pixels:
            graph.constants[node.output] = dequantised(source, node)
        else:
            graph.nodes.append(node)
    return graph.serialise()


def _signed_grid(graph: Graph, node: Node) -> list[Array]:
    step, zero = (graph.constants[name] for name in node.inputs[1:])
    return [np.array(step * (255 - int(zero)) / 127, np.float32), np.array(0, np.int8)]
