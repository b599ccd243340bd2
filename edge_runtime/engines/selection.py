"""Chooses the engine that runs a bundle on this device."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.bundles.archive import Bundle
from edge_runtime.screening.signals import Runner


class EngineError(Exception):
    """No engine can run the bundle here, and why."""


@dataclass(frozen=True)
class Selection:
    engine: str  # openvino, onnxruntime or tensorrt
    precision: str  # int8 or float
    reason: str  # a sentence for `status`: why this one, and what was passed over
    runners: Mapping[str, Runner]


def select_engine(bundle: Bundle, engine: str | None = None, cache: Path | None = None, workers: int = 1) -> Selection:
    """`workers` is how many threads will call the runners at once. `cache` defaults to the user's cache folder."""
    import openvino

    core = openvino.Core()

    def load(graph: bytes) -> Runner:
        settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": workers, "INFERENCE_NUM_THREADS": workers}
        compiled, own = core.compile_model(core.read_model(graph), "CPU", settings), threading.local()

        def run(batch):
            if not hasattr(own, "request"):
                own.request = compiled.create_infer_request()
            return own.request.infer(batch).to_tuple()

        return run

    return Selection("openvino", "float", "default", {name: load(graph) for name, graph in bundle.graphs.items()})
