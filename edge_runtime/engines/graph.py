"""An ONNX graph in a form that is easy to rewrite."""

from collections import defaultdict
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

_IR_VERSION = 9  # TensorRT 10.3 reads nothing newer


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def output(self) -> str:
        return self.outputs[0]


@dataclass
class Graph:
    """Nodes are in the order in which they run. Rewrites replace nodes and constants, and never change one."""

    inputs: list[onnx.ValueInfoProto]
    outputs: list[onnx.ValueInfoProto]
    opset: int
    nodes: list[Node]
    constants: dict[str, Array]

    @classmethod
    def parse(cls, data: bytes) -> "Graph":
        model = onnx.load_model_from_string(data)
        constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
        nodes = [
            Node(
                each.op_type,
                tuple(each.input),
                tuple(each.output),
                {attribute.name: helper.get_attribute_value(attribute) for attribute in each.attribute},
            )
            for each in model.graph.node
        ]
        opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        # Copied, since a part of a protobuf message keeps the whole of it in memory.
        inputs = [deepcopy(each) for each in model.graph.input if each.name not in constants]
        return cls(inputs, [deepcopy(each) for each in model.graph.output], opset, nodes, constants)

    def serialise(self) -> bytes:
        """Leaves out whatever no output depends on."""
        needed, nodes = {each.name for each in self.outputs}, []
        for node in reversed(self.nodes):
            if needed.intersection(node.outputs):
                needed.update(node.inputs)
                nodes.append(helper.make_node(node.op, node.inputs, node.outputs, node.output, **node.attributes))
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in needed]
        graph = helper.make_graph(nodes[::-1], "model", self.inputs, self.outputs, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def emptied(self) -> "Graph":
        """The same ends and constants, for a rewrite to add its nodes to."""
        return replace(self, nodes=[], constants=dict(self.constants))

    def add(self, op: str, inputs: list[str | Array], output: str, **attributes: Any) -> str:
        """Appends a node. Inputs that are arrays become constants. Returns `output`."""
        names = []
        for index, each in enumerate(inputs):
            names.append(each if isinstance(each, str) else f"{output}:{op}{index}")
            if not isinstance(each, str):
                self.constants[names[-1]] = np.asarray(each)
        self.nodes.append(Node(op, tuple(names), (output,), attributes))
        return output

    def producers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in node.outputs}

    def consumers(self) -> dict[str, list[Node]]:
        """Each tensor's readers. Being an output of the graph counts as a reader named Output."""
        readers = defaultdict(list)
        for node in (*self.nodes, Node("Output", tuple(each.name for each in self.outputs), ("",))):
            for name in node.inputs:
                readers[name].append(node)
        return readers
