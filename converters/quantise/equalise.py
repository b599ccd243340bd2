"""Cross-layer equalisation: rescales channels so that each uses most of its tensor's 256 levels.

A channel that one layer makes smaller, the next makes larger again, so the float function stays the same. Where an
operator between them would not let a scale through, a junction (one multiplication) undoes it on either side.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from converters.quantise.layers import Layer, find_heads, find_layers
from converters.quantise.statistics import Tally
from edge_runtime.engines.graph import Array, Graph, Node

CENTRED = "pixels/centred"
"""The float graph's name for the pixels less their mean, if one convolution reads them as they are."""

# Below 1, so that a channel that was quiet during calibration keeps room for a photograph that wakes it.
_STRENGTH = 0.85
_QUIETEST = 1 / 64  # of a layer's loudest channel

_JUNCTION = "Junction"
_KEEP_SCALE = {"Relu", "LeakyRelu", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool", "Resize"}
_KEEP_SCALE_IF_CHANNELS_STAY = {"Flatten", "Reshape", "Squeeze", "ReduceMean"}


@dataclass(frozen=True)
class Equalised:
    graph: Graph
    layers: dict[str, Layer]  # with the rescaled weights, which the graph's own constants are not
    tallies: dict[str, Tally]
    divisors: dict[str, Array]  # what each channel of a tensor has been divided by


def equalise(graph: Graph, tallies: dict[str, Tally], *, float_sums: bool) -> Equalised:
    """With `float_sums`, residual sums stay in float, and each layer that reads one rounds a copy of its own."""
    tallies = dict(tallies)
    held = _Channels(graph, tallies, float_sums).held
    graph = _with_junctions(graph, tallies, held)
    divisors = _Channels(graph, tallies, float_sums).divisors(graph, tallies)
    equalised = graph.emptied()
    for node in graph.nodes:
        if node.op == _JUNCTION:
            gain = divisors.get(node.inputs[0], np.float32(1)) / divisors.get(node.output, np.float32(1))
            shape = (1, -1, *(1,) * (len(tallies[node.output].shape) - 2))
            equalised.add("Mul", [node.inputs[0], np.reshape(gain, shape)], node.output)
        else:
            equalised.nodes.append(node)
    layers = {name: _rescaled(layer, divisors) for name, layer in find_layers(graph).items()}
    scaled = {name: tallies[name].scaled(each) for name, each in divisors.items()}
    return Equalised(equalised, layers, tallies | scaled, divisors)


class _Channels:
    """Numbers the channels that layers and junctions make, and follows them through the graph."""

    def __init__(self, graph: Graph, tallies: dict[str, Tally], float_sums: bool) -> None:
        layers = find_layers(graph)
        ids: dict[str, Array] = {}
        sums, count, pinned = [], 0, {each.name for each in graph.outputs}
        self._makers = [node.output for node in graph.nodes if node.output in layers or node.op == _JUNCTION]
        for node in graph.nodes:
            traced = [ids[name] for name in node.inputs if name in ids]
            if node.output in layers or node.op == _JUNCTION:
                ids[node.output] = count + np.arange(tallies[node.output].shape[1])
                count += len(ids[node.output])
            elif len(traced) == 1 and node.inputs[0] in ids and _keeps_channels(node, tallies):
                ids[node.output] = traced[0]
            elif node.op == "Concat" and node.attributes["axis"] == 1 and len(traced) == len(node.inputs):
                ids[node.output] = np.concatenate(traced)
            elif not float_sums and len(traced) == 2 and is_residual_sum(node, tallies):
                ids[node.output] = traced[0]
                sums.append((traced[0], traced[1]))
            else:
                pinned.update(node.inputs)
        # A tensor has one scale, so a channel that cannot move holds back all that share a tensor with it.
        family = _components(count, [*sums, *((each[:-1], each[1:]) for each in ids.values())])
        stuck = {family[ids[name][0]] for name in pinned & ids.keys()}
        alike = _components(count, sums)
        self._count = count
        self._free = {name: alike[each] for name, each in ids.items() if family[each[0]] not in stuck}
        self.held = tallies.keys() - self._free.keys()

    def divisors(self, graph: Graph, tallies: dict[str, Tally]) -> dict[str, Array]:
        reach, consumers = np.zeros(self._count), graph.consumers()
        for name, ids in self._free.items():
            if any(reader.op != "Relu" for reader in consumers[name]):
                np.maximum.at(reach, ids, tallies[name].peaks.max(axis=0))
        divisor = np.ones(self._count, np.float32)
        for ids in (self._free[name] for name in self._makers if name in self._free):
            if (loudest := reach[ids].max()) > 0:
                divisor[ids] = loudest * np.maximum(reach[ids] / loudest, _QUIETEST) ** _STRENGTH
        return {name: divisor[ids] for name, ids in self._free.items()}


def is_residual_sum(node: Node, tallies: dict[str, Tally]) -> bool:
    shapes = [tallies[name].shape for name in node.inputs if name in tallies]
    return node.op == "Add" and len(shapes) == 2 and shapes[0] == shapes[1]


def _with_junctions(graph: Graph, tallies: dict[str, Tally], held: set[str]) -> Graph:
    """Cuts each layer off from the held tensors at its ends. Adds the new tensors to `tallies`."""
    layers, consumers = find_layers(graph), graph.consumers()
    inner = layers.keys() - find_heads(graph, layers)
    ends = set()
    for name in inner & held:
        first, *others = consumers[name]
        ends.add(first.output if first.op == "Relu" and not others else name)
    cut, copies = graph.emptied(), set()
    for node in graph.nodes:
        source, output = node.inputs[0], node.output
        if output in inner and source in held - ends - {CENTRED}:
            if source not in copies:
                copies.add(source)
                tallies[cut.add(_JUNCTION, [source], f"{source}/copy")] = tallies[source]
            node = replace(node, inputs=(f"{source}/copy", *node.inputs[1:]))
        elif output in layers and source in ends:
            node = replace(node, inputs=(f"{source}/scaled", *node.inputs[1:]))
        if output in ends:
            cut.nodes.append(replace(node, outputs=(f"{output}/scaled",)))
            cut.add(_JUNCTION, [f"{output}/scaled"], output)
            tallies[f"{output}/scaled"] = tallies[output]
        else:
            cut.nodes.append(node)
    return cut


def _rescaled(layer: Layer, divisors: dict[str, Array]) -> Layer:
    matrix, bias = layer.matrix, layer.bias
    if layer.source in divisors:
        matrix = matrix * layer.under_kernel(divisors[layer.source])[:, None]
    if layer.name in divisors:
        matrix, bias = matrix / divisors[layer.name].reshape(layer.groups, -1, 1), bias / divisors[layer.name]
    return Layer(layer.node, matrix.reshape(layer.weight.shape), bias)


def _keeps_channels(node: Node, tallies: dict[str, Tally]) -> bool:
    if node.output not in tallies:
        return False
    before, after = tallies[node.inputs[0]].shape, tallies[node.output].shape
    if node.op in _KEEP_SCALE_IF_CHANNELS_STAY:
        # A channel count that equals a side's length would leave it open which axis was reduced.
        return before[:2] == after[:2] and before[1] not in before[2:]
    return node.op in _KEEP_SCALE and before[:2] == after[:2]


def _components(count: int, links: list[tuple[Array, Array]]) -> Array:
    first, second = (np.concatenate([np.zeros(0, int), *(link[side] for link in links)]) for side in (0, 1))
    return np.asarray(connected_components(coo_array((np.ones(len(first)), (first, second)), (count, count)))[1])
