"""Builds a TensorRT plan, by the one way that every release from 10.3 to 11 has: a strongly typed network."""

from functools import cache
from types import ModuleType
from typing import Any

from edge_runtime.engines.cache import Cache, cache_key
from edge_runtime.engines.protocol import EngineError


@cache
def logger_of(trt: ModuleType) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process. This one has `complaints`."""

    class Collector(trt.ILogger):  # type: ignore[misc,name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.complaints: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.Severity.WARNING):
                self.complaints = [*self.complaints[-9:], message]

    return Collector()


def build_plan(trt: ModuleType, graph: bytes, gpu: str, store: Cache, *, afresh: bool = False) -> bytes:
    """`graph` is in signed form. A plan holds only for this version of TensorRT and this kind of GPU."""
    plan_key, timing_key = (cache_key(kind, graph, trt.__version__, gpu) for kind in ("plan", "timing"))
    if not afresh and (cached := store.get(plan_key)) is not None:
        return cached
    logger = logger_of(trt)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    logger.complaints = []
    # Where the parser only warns, it may still have misread the graph, as it does with unsigned activations.
    if not parser.parse(graph) or logger.complaints:
        errors = [parser.get_error(index).desc() for index in range(parser.num_errors)]
        raise EngineError(f"TensorRT's parser objects: {'; '.join(errors or logger.complaints)}")
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)  # the float layers were gated in 32 bits
    timings = config.create_timing_cache(store.get(timing_key) or b"")
    if timings is None or not config.set_timing_cache(timings, ignore_mismatch=False):
        timings = None
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise EngineError(f"TensorRT built no plan: {'; '.join(logger.complaints)}")
    if timings is not None:
        store.put(timing_key, bytes(timings.serialize()))
    store.put(plan_key, bytes(plan))
    return bytes(plan)
