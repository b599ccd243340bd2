"""All of TensorRT that can be tried with no GPU: its sibling's parser and builder, the real names, and a simulator."""

import ast
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

from edge_runtime.bundles.known_answers import synthetic_input, why_wrong
from edge_runtime.engines import tensorrt, tensorrt_plan
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.graph import Graph
from edge_runtime.engines.protocol import EngineError
from edge_runtime.engines.selection import Candidate, select_engine
from edge_runtime.engines.signed_form import signed_form
from edge_runtime.engines.tensorrt_plan import build_plan


@pytest.fixture
def rtx():
    return pytest.importorskip("tensorrt_rtx", reason="needs tensorrt-rtx, which is for x86-64 Linux")


def test_the_signed_form_keeps_to_what_tensorrt_reads(reference):
    for stored in reference.graphs.values():
        graph = Graph.parse(signed_form(stored))
        assert [node.op for node in graph.consumers()[graph.inputs[0].name]] == ["Cast"]
        assert np.dtype(np.uint8) not in {each.dtype for each in graph.constants.values()}
        rounding = [node for node in graph.nodes if node.op.endswith("uantizeLinear")]
        assert rounding
        for node in rounding:
            step, zero = (graph.constants[name] for name in node.inputs[1:])
            assert zero.dtype == np.int8 and not zero.any() and (step > 0).all()
            assert step.ndim == 0 or node.attributes["axis"] == 0


def test_a_plan_is_built_for_each_model_and_cached_by_gpu(reference, rtx, tmp_path):
    for name, model in reference.manifest.models.items():
        graph = signed_form(Candidate("tensorrt").form_of(reference.graphs[name], model))
        assert len(plan := build_plan(rtx, graph, "one", Cache(tmp_path / name))) > 1_000_000
    no_builder = SimpleNamespace(__version__=rtx.__version__)
    assert build_plan(no_builder, graph, "one", Cache(tmp_path / name)) == plan
    build_plan(rtx, signed_form(reference.graphs[name]), "two", Cache(tmp_path / name))
    assert len(list((tmp_path / name).glob("plan-*"))) == 2


def test_what_the_parser_objects_to_is_an_error(reference, rtx):
    with pytest.raises(EngineError, match="parser objects"):
        build_plan(rtx, reference.graphs["disc"], "one", Cache(None))


def test_asking_for_it_with_no_gpu_is_a_clear_error(reference, monkeypatch):
    monkeypatch.setattr(tensorrt, "PROBE", "import os; os.kill(os.getpid(), 9)")
    with pytest.raises(EngineError, match="needs tensorrt, pycuda and a GPU"):
        select_engine(reference, "tensorrt")


@pytest.mark.parametrize("release", ["==10.3.0", ">=11"])
def test_each_name_that_we_use_is_in_the_real_bindings(tmp_path, release):
    wanted = ["--no-deps", "--only-binary=:all:", "--python-version=3.10", "--platform=manylinux_2_28_x86_64"]
    wanted += ["--platform=manylinux_2_17_x86_64", f"tensorrt-cu12-bindings{release}"]
    if subprocess.run(
        [sys.executable, "-m", "pip", "download", "-q", "--retries=0", "-d", tmp_path, *wanted]
    ).returncode:
        pytest.skip("needs the package index, for the wheel of tensorrt-cu12-bindings")
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        bindings = b"".join(wheel.read(name) for name in wheel.namelist() if name.endswith((".so", ".py")))
    owners = ("trt", "self._trt", "builder", "parser", "config", "timings", "engine", "execution", "self._runtime")
    nodes = [
        node for each in (tensorrt, tensorrt_plan) for node in ast.walk(ast.parse(Path(each.__file__).read_text()))
    ]
    names = {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute)
        and f"{ast.unparse(node.value)}.".startswith(tuple(f"{each}." for each in owners))
    }
    assert {"execute_async_v3", "STRONGLY_TYPED"} < names
    assert {name for name in names if name.encode() not in bindings} == set()


class SimulatedGpu:
    """Stands for pycuda and TensorRT's runtime. Work happens only when the stream is waited for, as it may on a GPU."""

    handle, name, num_io_tensors, is_broken = 7, "simulated", 0, False

    def __init__(self):
        self.threads, self.pushed, self.queue, self.memory, self.addresses = set(), 0, [], [None], {}

    def __getattribute__(self, name):
        if name.startswith(("mem", "pagelocked", "execute", "synchronize", "create")) and name != "memory":
            assert self.pushed == 1
            self.threads.add(threading.get_ident())
        return object.__getattribute__(self, name)

    def push(self):
        self.pushed += 1

    def pop(self):
        self.pushed -= 1

    def pagelocked_empty(self, shape, kind):
        return np.zeros(shape, kind)

    def mem_alloc(self, _size):
        self.memory.append(None)
        return len(self.memory) - 1

    def memcpy_htod_async(self, address, pinned, _stream):
        self.queue.append(lambda: self.memory.__setitem__(address, pinned.copy()))

    def memcpy_dtoh_async(self, pinned, address, _stream):
        self.queue.append(lambda: np.copyto(pinned, self.memory[address]))

    def synchronize(self):
        while self.queue:
            self.queue.pop(0)()

    def deserialize_cuda_engine(self, plan):
        assert self.pushed == 1
        self.session = onnxruntime.InferenceSession(plan)
        self.ends = {each.name: each for each in (*self.session.get_inputs(), *self.session.get_outputs())}
        self.num_io_tensors = len(self.ends)
        return self

    def create_execution_context(self):
        return self

    def get_tensor_name(self, index):
        return list(self.ends)[index]

    def get_tensor_shape(self, name):
        return self.ends[name].shape

    def get_tensor_mode(self, name):
        return "in" if name == self.get_tensor_name(0) else "out"

    def get_tensor_dtype(self, name):
        return np.uint8 if self.get_tensor_mode(name) == "in" else np.float32

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def execute_async_v3(self, _handle):
        source, *outputs = self.ends

        def run():
            for name, value in zip(
                outputs, self.session.run(outputs, {source: self.memory[self.addresses[source]]}), strict=True
            ):
                self.memory[self.addresses[name]] = value

        self.queue += [] if self.is_broken else [run]
        return not self.is_broken


def test_the_run_path_keeps_to_one_thread_and_context_on_a_simulator(reference, monkeypatch):
    gpu, model = SimulatedGpu(), reference.manifest.models["disc"]
    device = SimpleNamespace(name=str, compute_capability=tuple, retain_primary_context=lambda: gpu)
    vars(gpu).update(init=str, Device=lambda _: device, get_driver_version=int, Stream=lambda: gpu)
    vars(gpu).update(Runtime=lambda _: gpu, nptype=np.dtype, TensorIOMode=SimpleNamespace(INPUT="in"))
    monkeypatch.setattr(tensorrt, "importlib", SimpleNamespace(import_module=lambda _: gpu))
    for name, stand_in in {"PROBE": "", "logger_of": str, "build_plan": lambda _, graph, *more, **how: graph}.items():
        monkeypatch.setattr(tensorrt, name, stand_in)
    runner = tensorrt.TensorRt("GPU", Cache(None), 2).load(
        Candidate("tensorrt").form_of(reference.graphs["disc"], model)
    )
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: why_wrong(model, runner), range(3))) == [None] * 3
    assert (len(gpu.threads), gpu.pushed) == (1, 0)
    gpu.is_broken = True
    with pytest.raises(EngineError, match="did not run"):
        runner(synthetic_input(model.view.size, (1, 2, 3), 4))
