"""Catches a recipe that misdescribes its network. The parity gate cannot, as both of its sides share the recipe."""

from collections.abc import Sequence

import numpy as np

from converters.errors import ConversionError
from converters.recipe import Network
from edge_runtime.engines.graph import Array, Graph
from edge_runtime.screening.heads import ModelFault, decode_head
from edge_runtime.screening.signals import Runner

_EXPORT_TOLERANCE = 2e-3  # of the outputs' size
_ONLY_MOVE = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Cast", "Resize", "Slice"}


def check_heads(network: Network, outputs: Sequence[Array]) -> None:
    if len(outputs) != len(network.heads):
        shapes = ", ".join(str(list(output.shape)) for output in outputs)
        raise ConversionError(f"the network's outputs are {shapes}, so it needs {len(outputs)} heads, in that order")
    for head, output in zip(network.heads, outputs, strict=True):
        is_map = output.ndim == 4 and output[0, 0].size > 1
        if output.shape[:1] != (1,) or (head.kind != "regression" and is_map != (head.kind in ("mask", "heatmap"))):
            raise ConversionError(f"a {head.kind} head cannot read an output of shape {list(output.shape)}")
        if len(head.labels) == 1 and (head.kind == "softmax" or head.exclusive):
            raise ConversionError(
                "a softmax over one label is always 1; use a sigmoid head, or a mask that is not exclusive"
            )
        if (
            not head.logits
            and head.kind not in ("regression", "point")
            and not -1e-4 <= output.min() <= output.max() <= 1.0001
        ):
            raise ConversionError(f"the {head.kind} head has logits = false, but its output is not from 0 to 1")
        try:
            decode_head(head, output)
        except ModelFault as fault:
            raise ConversionError(str(fault)) from fault


def check_logits(network: Network, float_graph: bytes) -> None:
    """A second sigmoid would squeeze every score into 0.5 to 0.73."""
    graph = Graph.parse(float_graph)
    producers = graph.producers()
    for head, output in zip(network.heads, graph.outputs, strict=True):
        last = producers[output.name]
        while last.op in _ONLY_MOVE and last.inputs[0] in producers:
            last = producers[last.inputs[0]]
        if head.logits and head.kind not in ("regression", "point") and last.op in ("Sigmoid", "Softmax"):
            raise ConversionError(
                f"the network ends in its own {last.op}, so its {head.kind} head needs logits = false"
            )


def check_export(original: Runner, exported: Runner, inputs: Sequence[Array]) -> None:
    for batch in inputs:
        for wanted, given in zip(original(batch), exported(batch), strict=True):
            bound = _EXPORT_TOLERANCE * (np.abs(wanted).max() + 1)
            if wanted.shape != given.shape or not np.abs(wanted - given).max() <= bound:
                raise ConversionError(
                    "its ONNX export gives other outputs than the network; is it random, or does it branch on values?"
                )
