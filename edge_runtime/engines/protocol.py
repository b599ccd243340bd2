"""What every back end provides."""

from typing import Protocol

from edge_runtime.screening.signals import Runner


class EngineError(Exception):
    """No engine can run the bundle here, and why."""


class Engine(Protocol):
    """Made as `Engine(device, cache, workers)`, which raises if this machine lacks what it needs."""

    def load(self, graph: bytes) -> Runner:
        """Compiles one of a bundle's ONNX graphs. The runner's outputs are the caller's to keep."""
