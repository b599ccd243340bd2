"""ONNX Runtime, on any processor."""

import onnxruntime

from edge_runtime.engines.cache import Cache
from edge_runtime.screening.signals import Runner


class OnnxRuntime:
    def __init__(self, device: str, cache: Cache, workers: int) -> None:
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = 1  # each run stays on its caller's thread
        self._options.log_severity_level = 4  # errors arrive as exceptions
        # One pool of memory for all the models, which never run at once on one thread.
        self._options.add_session_config_entry("session.use_env_allocators", "1")

    def load(self, graph: bytes) -> Runner:
        # That optimiser would quantise a float layer between two INT8 ones, which the converter left float on purpose.
        session = onnxruntime.InferenceSession(
            graph, self._options, providers=["CPUExecutionProvider"], disabled_optimizers=["WeightBiasQuantization"]
        )
        source, outputs = session.get_inputs()[0].name, [each.name for each in session.get_outputs()]
        return lambda batch: session.run(outputs, {source: batch})


onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({"arena_extend_strategy": 1}),
)
