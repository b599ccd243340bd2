"""TensorRT with pycuda, on an NVIDIA GPU."""

import importlib
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from edge_runtime.engines.cache import Cache
from edge_runtime.engines.protocol import EngineError
from edge_runtime.engines.signed_form import signed_form
from edge_runtime.engines.tensorrt_plan import build_plan, logger_of
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.signals import Runner

PROBE = "import pycuda.driver as cuda; cuda.init(); cuda.Device(0); import tensorrt as t; t.Runtime(t.Logger())"
PROBE_SECONDS = 120

Answer = TypeVar("Answer")


class TensorRt:
    def __init__(self, device: str, cache: Cache, workers: int) -> None:
        # In a child, since with no driver TensorRT ends its process.
        probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, timeout=PROBE_SECONDS)
        if probe.returncode:
            raise EngineError(f"it needs tensorrt, pycuda and a GPU: {probe.stderr.strip().rpartition(chr(10))[2]}")
        self._trt, self._cuda = map(importlib.import_module, ("tensorrt", "pycuda.driver"))
        self._cuda.init()
        gpu = self._cuda.Device(0)
        self._cache, self._gpu = cache, f"{gpu.name()} {gpu.compute_capability()} {self._cuda.get_driver_version()}"
        # pycuda ties a context and its memory to a thread, so one thread does all the work, on one stream.
        self._thread = ThreadPoolExecutor(1, "cuda")
        # The primary context is the one that TensorRT's own calls use.
        self._context = self._thread.submit(gpu.retain_primary_context).result()
        self._stream = self._on_gpu(self._cuda.Stream)
        self._runtime = self._on_gpu(lambda: self._trt.Runtime(logger_of(self._trt)))

    def plan(self, graph: bytes, *, afresh: bool = False) -> bytes:
        return self._on_gpu(lambda: build_plan(self._trt, signed_form(graph), self._gpu, self._cache, afresh=afresh))

    def load(self, graph: bytes) -> Runner:
        # A cached plan can be refused, as after a change of CUDA's libraries.
        for afresh in (False, True):
            engine = self._on_gpu(self._runtime.deserialize_cuda_engine, self.plan(graph, afresh=afresh))
            if engine is not None:
                return partial(self._on_gpu, self._on_gpu(self._bind, engine))
        raise EngineError("TensorRT cannot load the plan that it has just built")

    def _bind(self, engine: Any) -> Runner:
        trt, cuda, execution = self._trt, self._cuda, engine.create_execution_context()
        if execution is None:
            raise EngineError("TensorRT has no memory for the model")
        inputs: list[tuple[Pixels, Any]] = []
        outputs: list[tuple[Pixels, Any]] = []
        for name in map(engine.get_tensor_name, range(engine.num_io_tensors)):
            shape, kind = tuple(engine.get_tensor_shape(name)), trt.nptype(engine.get_tensor_dtype(name))
            pinned = cuda.pagelocked_empty(shape, kind)
            memory = cuda.mem_alloc(pinned.nbytes)
            if not execution.set_tensor_address(name, int(memory)):
                raise EngineError(f"TensorRT refuses the buffer of {name}")
            (inputs if engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT else outputs).append((pinned, memory))
        ((source, source_memory),) = inputs

        def run(batch: Pixels) -> list[Pixels]:
            source[:] = batch
            cuda.memcpy_htod_async(source_memory, source, self._stream)
            started = execution.execute_async_v3(self._stream.handle)
            for pinned, memory in outputs:
                cuda.memcpy_dtoh_async(pinned, memory, self._stream)
            self._stream.synchronize()
            if not started:  # the buffers still hold the last patient's answer
                raise EngineError(f"TensorRT did not run {engine.name}")
            return [pinned.copy() for pinned, _ in outputs]

        return run

    def _on_gpu(self, work: Callable[..., Answer], *arguments: object) -> Answer:
        def within_context() -> Answer:
            self._context.push()
            try:
                return work(*arguments)
            finally:
                self._context.pop()  # pycuda aborts the process if a thread ends with a context pushed

        return self._thread.submit(within_context).result()
