"""OpenVINO, on any processor and on Intel's GPUs and NPUs."""

import contextlib
import os
from queue import SimpleQueue

import numpy as np
import openvino

from edge_runtime.engines.cache import Cache, cache_key
from edge_runtime.engines.protocol import EngineError
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.signals import Runner


class OpenVino:
    def __init__(self, device: str, cache: Cache, workers: int) -> None:
        self._core, self._device, self._cache, self._workers = openvino.Core(), device, cache, workers
        if device != "CPU" and not any(each.startswith(device) for each in self._core.available_devices):
            raise EngineError(f"there is no {device} with a driver")
        # Left alone, OpenVINO computes float layers in 16 bits, which changes decisions. An NPU can do no other.
        self._settings: dict[str, object] = {} if device.startswith("NPU") else {"INFERENCE_PRECISION_HINT": "f32"}
        if device == "CPU":
            # One thread for each caller, and that the caller's own: small networks gain little from more.
            self._settings |= {
                "NUM_STREAMS": workers,
                "INFERENCE_NUM_THREADS": workers,
                "ENABLE_CPU_PINNING": False,
                "ENABLE_HYPER_THREADING": True,
                "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
            }

    def load(self, graph: bytes) -> Runner:
        compiled = self._compile(graph)
        idle: SimpleQueue[tuple[openvino.InferRequest, Pixels]] = SimpleQueue()
        for request in (compiled.create_infer_request() for _ in range(self._workers)):
            idle.put((request, request.get_input_tensor().data))

        def run(batch: Pixels) -> tuple[Pixels, ...]:
            request, source = idle.get()
            try:
                source[:] = batch
                return tuple(request.infer().to_tuple())
            finally:
                idle.put((request, source))

        # The bindings' first call sets up static data under a lock while it lets go of the GIL, so two threads that
        # make it together wait for each other for ever.
        run(np.zeros(compiled.input().shape, np.uint8))
        return run

    def _compile(self, graph: bytes) -> openvino.CompiledModel:
        hardware = [
            self._core.get_property(self._device, name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]
        key = cache_key("openvino", graph, openvino.get_version(), hardware, os.environ.get("ONEDNN_MAX_CPU_ISA"))
        if (blob := self._cache.get(key)) is not None:
            with contextlib.suppress(RuntimeError):  # as after a driver's update
                return self._core.import_model(blob, self._device, self._settings)
        compiled = self._core.compile_model(self._core.read_model(graph), self._device, self._settings)
        if self._cache.folder:
            self._cache.put(key, compiled.export_model().getvalue())
        return compiled
