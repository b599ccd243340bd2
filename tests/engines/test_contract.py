"""What every engine present has to do, and how one is chosen."""

import importlib.util
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edge_runtime.bundles.archive import Bundle
from edge_runtime.bundles.known_answers import synthetic_input, why_wrong
from edge_runtime.engines import onnxruntime, openvino
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.selection import Candidate, EngineError, select_engine

NEEDS_GPU = pytest.mark.skipif(not importlib.util.find_spec("pycuda"), reason="needs an NVIDIA GPU, with pycuda")


@pytest.mark.parametrize("precision", ["int8", "float"])
@pytest.mark.parametrize(
    "name", ["openvino", "onnxruntime", pytest.param("tensorrt", marks=[pytest.mark.gpu, NEEDS_GPU])]
)
def test_an_engine_gives_the_known_answers_to_several_threads_and_again_from_its_cache(
    reference, tmp_path, name, precision
):
    candidate, model = Candidate(name, precision=precision), reference.manifest.models["disc"]
    graph = candidate.form_of(reference.graphs["disc"], model)
    batches = [synthetic_input(model.view.size, (100 + 20 * each, 90, 60), 30) for each in range(4)]
    runner = candidate.open(Cache(tmp_path), 2).load(graph)
    assert why_wrong(model, runner) is None
    alone = list(map(runner, batches))
    assert not np.array_equal(alone[0][0], alone[1][0])  # a later run must not overwrite an earlier answer
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(candidate.open(Cache(tmp_path), 2).load(graph), batches))
    for first, second in zip(alone, together, strict=True):
        assert all(map(np.array_equal, first, second))
    with pytest.raises(Exception):  # noqa: B017 (each library has its own)
        runner(batches[0][:, :8])


@pytest.fixture
def small(reference):
    manifest = reference.manifest.model_copy(update={"models": {"disc": reference.manifest.models["disc"]}})
    return Bundle(manifest, {"disc": reference.graphs["disc"]})


def spoil(monkeypatch, engine, change, only=b""):
    load = engine.load

    def spoilt(self, graph):
        runner = load(self, graph)
        return (lambda batch: list(map(change, runner(batch)))) if only in graph else runner

    monkeypatch.setattr(engine, "load", spoilt)


@pytest.mark.parametrize(
    "change", [np.zeros_like, lambda each: each * np.nan, lambda each: each / 2], ids=["zeros", "nan", "halved"]
)
def test_an_engine_with_wrong_answers_gives_way_to_the_next(small, monkeypatch, change):
    spoil(monkeypatch, openvino.OpenVino, change)
    selection = select_engine(small)
    assert (selection.engine, selection.precision) == ("onnxruntime", "int8")
    assert "Passed over: openvino int8" in selection.reason
    with pytest.raises(EngineError, match="no engine can run"):
        select_engine(small, "openvino")


def test_float_takes_over_where_every_int8_kernel_is_wrong(small, monkeypatch):
    for engine in (openvino.OpenVino, onnxruntime.OnnxRuntime):
        spoil(monkeypatch, engine, np.negative, only=b"QuantizeLinear")
    assert select_engine(small).precision == "float"


def test_a_damaged_cache_is_compiled_again(small, tmp_path):
    select_engine(small, cache=tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-100])
    assert select_engine(small, cache=tmp_path).reason.endswith("gave the bundle's known answers.")


def test_onnx_runtime_runs_the_convolutions_on_integers(reference, tmp_path):
    import onnx

    engine = onnxruntime.OnnxRuntime("CPU", Cache(None), 1)
    engine._options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    engine.load(reference.graphs["disc"])
    operators = [node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node]
    assert operators.count("QLinearConv") > 20


def test_only_the_engine_in_use_is_imported():
    program = """if True:
        import sys
        from edge_runtime.cli.options import open_pipeline
        open_pipeline(None, None)
        print(sorted({"onnxruntime", "openvino", "tensorrt", "torch"} & sys.modules.keys()))
    """
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "['openvino']\n"
