"""Chooses the engine that runs a bundle on this device: the first that gives the bundle's known answers."""

import importlib
import importlib.util
import logging
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from edge_runtime.bundles.archive import Bundle
from edge_runtime.bundles.known_answers import why_wrong
from edge_runtime.bundles.manifest import FittedModel, Model
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.protocol import Engine, EngineError
from edge_runtime.record import RNFL
from edge_runtime.screening.signals import Runner

__all__ = ["ENGINES", "Candidate", "EngineError", "Selection", "candidates", "select_engine"]

log = logging.getLogger(__name__)

ENGINES = {"tensorrt": "TensorRt", "openvino": "OpenVino", "onnxruntime": "OnnxRuntime"}  # module and class
DEVICE_VARIABLE = "FUNDUS_OPENVINO_DEVICE"
HEAVY_BUNDLE_BYTES = 20 * 1024**2  # a lighter one takes milliseconds on the CPU, and saves a GPU driver's memory
_INTEL_DEVICES = {"GPU": "drm/renderD*", "NPU": "accel/accel*"}
_DEVICE_CLASSES = Path("/sys/class")


@dataclass(frozen=True)
class Selection:
    engine: str  # openvino, onnxruntime or tensorrt
    precision: str  # int8 or float
    reason: str  # a sentence for `status`: why this one, and what was passed over
    runners: Mapping[str, Runner]  # by model; a fitted RNFL model is under `rnfl`


@dataclass(frozen=True)
class Candidate:
    engine: str
    device: str = "CPU"
    precision: str = "int8"

    def __str__(self) -> str:
        return f"{self.engine} {self.precision} on the {self.device}"

    def open(self, cache: Cache, workers: int) -> Engine:
        module = importlib.import_module(f"{__package__}.{self.engine}")
        engine: Engine = getattr(module, ENGINES[self.engine])(self.device, cache, workers)
        return engine

    def runs_in_int8(self, model: Model) -> bool:
        return model.precision == self.precision == "int8" and (model.signed_int8 or self.engine != "tensorrt")

    def form_of(self, graph: bytes, model: Model) -> bytes:
        """What this candidate runs of a model's stored graph."""
        if model.precision == "float" or self.runs_in_int8(model):
            return graph
        from edge_runtime.engines.float_form import float_form  # onnx is slow to import, and seldom needed

        return float_form(graph)


def candidates(engine: str | None = None, *, heavy: bool = False) -> list[Candidate]:
    """What is worth trying on this machine, the likely fastest first."""
    chosen = os.environ.get(DEVICE_VARIABLE, "").strip().upper()
    devices = [chosen] if chosen else [name for name, nodes in _INTEL_DEVICES.items() if heavy and _has_intel(nodes)]
    found = [Candidate("openvino", device) for device in devices if device != "CPU"]
    if engine == "tensorrt" or importlib.util.find_spec("tensorrt"):
        found.insert(0, Candidate("tensorrt", "GPU"))
    on_cpu = [Candidate("openvino"), Candidate("onnxruntime")]
    # On Arm, OpenVINO simulates much of INT8 in float.
    found += on_cpu if platform.machine().lower() in ("x86_64", "amd64") else reversed(on_cpu)
    return [each for each in found if engine in (None, each.engine)]


def select_engine(bundle: Bundle, engine: str | None = None, cache: Path | None = None, workers: int = 1) -> Selection:
    """`workers` is how many threads will call the runners at once. `cache` defaults to the user's cache folder."""
    if engine is not None and engine not in ENGINES:
        raise EngineError(f"there is no engine '{engine}'; use one of {', '.join(ENGINES)}")
    store = Cache(cache or platformdirs.user_cache_path("fundus-edge") / "engines")
    models = bundle.manifest.models
    present = candidates(engine, heavy=sum(map(len, bundle.graphs.values())) > HEAVY_BUNDLE_BYTES)
    faults, absent, classifiers = [], set[Candidate](), {}
    if bundle.manifest.rnfl and isinstance(method := bundle.manifest.rnfl.method, FittedModel):
        from edge_runtime.engines.classifiers import proven_classifiers

        classifiers[RNFL] = proven_classifiers(method)
    for precision, place in ((precision, place) for precision in ("int8", "float") for place in present):
        candidate, opened = replace(place, precision=precision), None
        if place in absent or (precision == "int8" and not any(map(candidate.runs_in_int8, models.values()))):
            continue
        try:
            opened = candidate.open(store, workers)
            runners = {name: _proven_runner(bundle, name, candidate, opened) for name in models} | classifiers
        except Exception as error:  # each library has errors of its own, and any of them calls for the next engine
            absent.update(() if opened else [place])
            faults.append(f"{candidate if opened else place.engine} ({_last_line(error)})")
            log.warning("passed over %s", faults[-1])
        else:
            return Selection(candidate.engine, precision, _reason(bundle, candidate, engine, faults), runners)
    raise EngineError(f"no engine can run bundle {bundle.manifest.id} here: {'; '.join(faults)}")


def _proven_runner(bundle: Bundle, name: str, candidate: Candidate, engine: Engine) -> Runner:
    model = bundle.manifest.models[name]
    runner = engine.load(candidate.form_of(bundle.graphs[name], model))
    # At every start: it takes milliseconds, warms the engine up, and no change of driver or hardware can slip past.
    if fault := why_wrong(model, runner):
        raise EngineError(f"model {name} {fault}")
    return runner


def _reason(bundle: Bundle, candidate: Candidate, asked: str | None, faults: list[str]) -> str:
    why = "is the next best" if faults else "was asked for" if asked else "is the first choice here"
    checked = all(model.known_answers for model in bundle.manifest.models.values())
    proof = "gave the bundle's known answers" if checked else "is unchecked, as the bundle lacks known answers"
    return f"{candidate} {why}, and {proof}." + (f" Passed over: {'; '.join(faults)}." if faults else "")


def _has_intel(nodes: str) -> bool:
    return any(vendor.read_text().strip() == "0x8086" for vendor in _DEVICE_CLASSES.glob(f"{nodes}/device/vendor"))


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1][:300]
