"""Calibrates one float graph once, and then writes it with any choice of layers in INT8."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from converters.quantise.activations import Grid, choose_grids
from converters.quantise.biases import mean_shifts
from converters.quantise.equalise import CENTRED, equalise
from converters.quantise.layers import Layer, find_heads
from converters.quantise.statistics import Statistics
from converters.quantise.weights import round_weights
from edge_runtime.engines.graph import Array, Graph

# Every pixel keeps its level. At a step of exactly 1, OpenVINO drops the rounding and runs the first layer in float.
_PIXELS = Grid(1 - 2**-13, 0)


class Quantiser:
    """`inputs` are those that the statistics were gathered on. See `equalise` for `float_sums`."""

    def __init__(self, graph: Graph, statistics: Statistics, inputs: Sequence[Array], *, float_sums: bool) -> None:
        equalised = equalise(graph, statistics.tallies, float_sums=float_sums)
        self._graph, self._layers, self._tallies = equalised.graph, equalised.layers, equalised.tallies
        self._inputs, self._rounded = inputs, {}
        heads = find_heads(self._graph, self._layers)
        for (name, layer), patches in zip(self._layers.items(), statistics.patches, strict=True):
            if name not in heads:
                if layer.source in equalised.divisors:
                    patches = patches / layer.under_kernel(equalised.divisors[layer.source])[:, None]
                self._rounded[name] = round_weights(layer, patches, float(self._tallies[layer.source].peaks.max()) or 1)

    @property
    def work(self) -> dict[str, int]:
        """The multiplications of each layer that can run in INT8, in the order in which they run."""
        return {
            name: self._layers[name].weight.size * math.prod(self._tallies[name].shape[2:]) for name in self._rounded
        }

    @property
    def total_work(self) -> int:
        """The multiplications of the whole graph, with those that always stay in float."""
        shapes = {name: each.shape for name, each in (self._graph.constants | self._tallies).items()}
        return sum(
            math.prod(shapes[node.output])
            * (math.prod(shapes[node.inputs[1]][1:]) if "Conv" in node.op else shapes[node.inputs[0]][-1])
            for node in self._graph.nodes
            if node.op in ("Conv", "ConvTranspose", "Gemm", "MatMul")
            and shapes.keys() >= {*node.inputs[:2], node.output}
        )

    def weights(self, layer: str) -> int:
        return int(self._layers[layer].weight.size)

    def write(self, in_int8: Collection[str], coverage: float, most_inputs: int | None = None) -> bytes:
        """`most_inputs` makes the correction of biases quicker, and rougher."""
        chosen = [self._layers[name] for name in in_int8]
        grids = choose_grids(self._graph, chosen, self._tallies, coverage)
        grids.pop(CENTRED, None)
        exact = {name: f"{name}/exact" if name in grids else name for name in self._layers}
        draft = self._assemble(in_int8, grids, dict.fromkeys(self._layers, np.zeros(1, np.float32)))
        shifts = mean_shifts(
            draft, {exact[name]: self._tallies[name] for name in self._layers}, self._inputs[:most_inputs]
        )
        return self._assemble(in_int8, grids, {name: shifts[exact[name]] for name in self._layers}).serialise()

    def _assemble(self, in_int8: Collection[str], grids: dict[str, Grid], shifts: dict[str, Array]) -> Graph:
        graph = self._graph.emptied()
        for node in self._graph.nodes:
            outputs = tuple(f"{name}/exact" if name in grids else name for name in node.outputs)
            layer = self._layers.get(node.output)
            if layer is None:
                graph.nodes.append(replace(node, outputs=outputs))
            elif layer.name not in in_int8:
                bias = layer.bias + shifts[layer.name]
                graph.add(node.op, [layer.source, layer.weight, bias], outputs[0], **layer.node.attributes)
            elif layer.source == CENTRED:
                self._add_first_layer(graph, layer, layer.bias + shifts[layer.name], outputs[0])
            else:
                self._add_layer(graph, layer, grids[layer.source].step, layer.bias + shifts[layer.name], outputs[0])
            for name, exact in zip(node.outputs, outputs, strict=True):
                if name in grids:
                    _add_rounding(graph, exact, grids[name], name)
        return graph

    def _add_layer(self, graph: Graph, layer: Layer, source_step: float, bias: Array, output: str) -> None:
        rounded = self._rounded[layer.name]
        bias_steps = rounded.steps * np.float32(source_step)
        bias_levels = np.clip(np.rint(bias / bias_steps), -(2**30), 2**30).astype(np.int32)
        operands = [
            graph.add("DequantizeLinear", [levels, steps, np.zeros(len(steps), levels.dtype)], name, axis=0)
            for name, levels, steps in (
                (f"{layer.name}/weight", rounded.levels, rounded.steps),
                (f"{layer.name}/bias", bias_levels, bias_steps),
            )
        ]
        graph.add(layer.node.op, [layer.source, *operands], output, **layer.node.attributes)

    def _add_first_layer(self, graph: Graph, layer: Layer, bias: Array, output: str) -> None:
        """Reads the pixels as the uint8 that they are. The mean goes into the bias, and into the padding."""
        mean = self._graph.constants[self._graph.producers()[CENTRED].inputs[1]].ravel()
        top, left, bottom, right = layer.node.attributes.get("pads", (0, 0, 0, 0))
        pixels, shape = graph.inputs[0].name, [each.dim_value for each in graph.inputs[0].type.tensor_type.shape.dim]
        for axis, before, after in ((2, left, right), (1, top, bottom)):
            if before or after:
                first, last = (
                    np.full([*shape[:axis], width, *shape[axis + 1 :]], np.rint(mean), np.uint8)
                    for width in (before, after)
                )
                parts = [part for part in (first, pixels, last) if isinstance(part, str) or part.size]
                pixels = graph.add("Concat", parts, f"pixels/padded{axis}", axis=axis)
                shape[axis] += before + after
        pixels = graph.add("Transpose", [pixels], "pixels/bytes", perm=[0, 3, 1, 2])
        pixels = graph.add("Cast", [pixels], "pixels/values/exact", to=TensorProto.FLOAT)
        source = _add_rounding(graph, pixels, _PIXELS, "pixels/values")
        rounded = self._rounded[layer.name]
        bias = bias - rounded.steps * (rounded.levels.sum(axis=(2, 3)) @ mean)
        node = replace(layer.node, inputs=(source,), attributes=layer.node.attributes | {"pads": [0, 0, 0, 0]})
        self._add_layer(graph, replace(layer, node=node), _PIXELS.step, bias, output)


def _add_rounding(graph: Graph, exact: str, grid: Grid, output: str) -> str:
    operands: list[Array] = [np.array(grid.step, np.float32), np.array(grid.zero, np.uint8)]
    levels = graph.add("QuantizeLinear", [exact, *operands], f"{output}/levels")
    return graph.add("DequantizeLinear", [levels, *operands], output)
