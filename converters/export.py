"""A bundle's models as plain files, for use outside fundus-edge."""

from pathlib import Path

from edge_runtime.bundles.archive import Bundle
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.selection import Candidate


def export(bundle: Bundle, kind: str, folder: Path) -> None:
    """Beside them goes the manifest, which says what each sees and means. Raises EngineError and OSError."""
    folder.mkdir(parents=True, exist_ok=True)
    {"onnx": _write_onnx, "openvino": _write_ir, "tensorrt": _write_plans}[kind](bundle, folder)
    (folder / "manifest.json").write_text(bundle.manifest.model_dump_json(indent=1), "utf-8")


def _write_onnx(bundle: Bundle, folder: Path) -> None:
    for name, graph in bundle.graphs.items():
        (folder / f"{name}.onnx").write_bytes(graph)


def _write_ir(bundle: Bundle, folder: Path) -> None:
    import openvino

    for name, graph in bundle.graphs.items():
        openvino.save_model(openvino.Core().read_model(graph), folder / f"{name}.xml", compress_to_fp16=False)


def _write_plans(bundle: Bundle, folder: Path) -> None:
    from edge_runtime.engines.tensorrt import TensorRt

    candidate, engine = Candidate("tensorrt", "GPU"), TensorRt("GPU", Cache(None), 1)
    for name, model in bundle.manifest.models.items():
        (folder / f"{name}.plan").write_bytes(engine.plan(candidate.form_of(bundle.graphs[name], model)))
