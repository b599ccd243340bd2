"""Bias correction. Much of a retina is flat, so rounding errs alike over whole regions and shifts every score."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from onnx import helper

from converters.quantise.statistics import Tally, float_session
from edge_runtime.engines.graph import Array, Graph

_VALUES_HELD = 2**27  # of the largest tensor, over all the inputs used; this bounds the memory
_FEWEST_INPUTS = 16


def mean_shifts(graph: Graph, wanted: dict[str, Tally], inputs: Sequence[Array]) -> dict[str, Array]:
    """What to add to each channel of the `wanted` tensors to give it its float mean, given the shifts before it."""
    count = max(_VALUES_HELD // max(math.prod(each.shape) for each in wanted.values()), _FEWEST_INPUTS)
    held = [{graph.inputs[0].name: batch} for batch in inputs[:count]]
    last_use = {name: index for index, node in enumerate(graph.nodes) for name in node.inputs}
    shifts, start = {}, 0
    for stop, node in enumerate(graph.nodes):
        if node.output not in wanted:
            continue
        nodes, start = graph.nodes[start : stop + 1], stop + 1
        sources = {name for each in nodes for name in each.inputs} & held[0].keys()
        ends = [helper.make_tensor_value_info(name, *_type_and_shape(held[0][name])) for name in sources]
        made = [name for each in nodes for name in each.outputs if last_use.get(name, 0) > stop or each is node]
        session = float_session(replace(graph, inputs=ends, nodes=nodes), made)
        for tensors in held:
            outputs = session.run(made, {name: tensors[name] for name in sources})
            for name in [name for name in tensors if last_use.get(name, 0) <= stop]:
                del tensors[name]
            tensors.update(zip(made, outputs, strict=True))
        channels = wanted[node.output].shape[1]
        means = [np.moveaxis(each[node.output], 1, 0).reshape(channels, -1).mean(axis=1) for each in held]
        shift = shifts[node.output] = (wanted[node.output].mean[: len(held)] - means).mean(axis=0)
        for tensors in held:
            tensors[node.output] += shift.reshape(-1, *(1,) * (tensors[node.output].ndim - 2))
    return shifts


def _type_and_shape(tensor: Array) -> tuple[int, tuple[int, ...]]:
    return helper.np_dtype_to_tensor_dtype(tensor.dtype), tensor.shape
