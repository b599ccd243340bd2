"""Which tensors are rounded to uint8, and to what grid."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from converters.quantise.layers import Layer
from converters.quantise.statistics import Tally
from edge_runtime.engines.graph import Graph, Node

_MOVE_VALUES = {"MaxPool", "Resize", "Concat", "Flatten", "Reshape"}
_RUN_ON_INTEGERS = {*_MOVE_VALUES, "Add", "Relu", "AveragePool", "GlobalAveragePool"}


@dataclass(frozen=True)
class Grid:
    step: float
    zero: int  # 0 for a tensor that is never negative, and otherwise 128


def choose_grids(
    graph: Graph, layers: Collection[Layer], tallies: dict[str, Tally], coverage: float
) -> dict[str, Grid]:
    """Grids around the INT8 `layers`. `coverage` is the share of calibration inputs that must fit unclipped."""
    names = _rounded_tensors(graph, layers)
    signed = {name: bool(tallies[name].low.min() < 0) for name in names}
    # Where values only move, one grid on both sides saves a second rounding.
    sharing = {name: {name} for name in names}
    for node in graph.nodes:
        ends = [*_sources(node), node.output]
        if node.op in _MOVE_VALUES and names.issuperset(ends) and len({signed[name] for name in ends}) == 1:
            merged = set().union(*(sharing[name] for name in ends))
            sharing.update(dict.fromkeys(merged, merged))
    peaks = {name: tallies[name].peaks.max(axis=1) for name in names}
    reaches = {name: float(np.quantile(each, coverage) or each.max() or 1) for name, each in peaks.items()}
    grids = {}
    for name in names:
        reach = max(reaches[each] for each in sharing[name])
        grids[name] = Grid(reach / 127, 128) if signed[name] else Grid(reach / 255, 0)
    return grids


def _rounded_tensors(graph: Graph, layers: Collection[Layer]) -> set[str]:
    """Each layer's input and output, and what lies between two layers, so that the engines stay in integers."""
    consumers = graph.consumers()

    def after_activation(name: str) -> str:
        first, *others = consumers[name]
        return first.output if not others and _is_rectifier(first, graph) else name

    names = {name for layer in layers for name in (layer.source, after_activation(layer.name))}
    leads_to_layer = {layer.source for layer in layers}
    for node in reversed(graph.nodes):
        if node.op in _RUN_ON_INTEGERS and node.output in leads_to_layer:
            leads_to_layer.update(node.inputs)
    for node in graph.nodes:
        if node.op in _RUN_ON_INTEGERS and node.output in leads_to_layer and names.issuperset(_sources(node)):
            names.add(after_activation(node.output))
    return names


def _sources(node: Node) -> tuple[str, ...]:
    return node.inputs if node.op in ("Add", "Concat") else node.inputs[:1]


def _is_rectifier(node: Node, graph: Graph) -> bool:
    if node.op == "Clip":
        return len(node.inputs) > 1 and bool(graph.constants.get(node.inputs[1]) == 0)
    return node.op == "Relu"
