"""The forms that one model can take, from the fastest to the most faithful, each made only when it is asked for."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from converters.quantise.equalise import is_residual_sum
from converters.quantise.quantiser import Quantiser
from converters.quantise.statistics import gather_statistics
from edge_runtime.engines.graph import Array, Graph
from edge_runtime.screening.signals import Runner

_COVERAGES = (1.0, 0.9)  # shares of the calibration inputs that fit a tensor's range unclipped
_PROBE_SHARE = 4  # one calibration input in so many is kept back, to measure each form's error on
_WORTH_FLOAT_SUMS = 0.7  # they cost a little time, so they have to cut the error to this share
_WORTH_A_TRY = 0.9
_FETCH = 30  # multiplications that take as long as reading one float weight from memory
_STRETCHES = 10
_FEW_INPUTS = 6


@dataclass(frozen=True, eq=False)
class Form:
    graph: bytes
    precision: Literal["int8", "float"]
    summary: str
    error: float = 0.0  # root mean square, as a share of the outputs' own spread


@dataclass(frozen=True)
class Probes:
    """A cheap measure of a form, which steers the search between runs of the whole gate."""

    inputs: Sequence[Array]
    expected: Sequence[Sequence[Array]]

    def error(self, runner: Runner) -> float:
        answers = zip(*map(runner, self.inputs), strict=True)
        shares = [
            np.mean(np.square(np.subtract(given, wanted))) / max(np.var(wanted, axis=0).mean(), 1e-12)
            for given, wanted in zip(answers, zip(*self.expected, strict=True), strict=True)
        ]
        return float(np.sqrt(np.mean(shares)))


def forms(
    float_graph: bytes, inputs: Sequence[Array], original: Runner, load: Callable[[bytes], Runner]
) -> Iterator[Form]:
    """The last is the float graph itself."""
    kept_back = inputs[: max(len(inputs) // _PROBE_SHARE, 2)]
    probes = Probes(kept_back, [original(batch) for batch in kept_back])
    yield from _Ladder(Graph.parse(float_graph), inputs[len(kept_back) :], lambda graph: probes.error(load(graph)))
    yield Form(float_graph, "float", "float")


class _Ladder:
    def __init__(self, graph: Graph, inputs: Sequence[Array], error_of: Callable[[bytes], float]) -> None:
        statistics = gather_statistics(graph, inputs)
        has_sums = any(is_residual_sum(node, statistics.tallies) for node in graph.nodes)
        self._error_of = error_of
        self._quantisers = {
            float_sums: Quantiser(graph, statistics, inputs, float_sums=float_sums) for float_sums in {False, has_sums}
        }

    def __iter__(self) -> Iterator[Form]:
        if not self._quantisers[False].work:
            return
        tried = {
            (sums, coverage): self._form(sums, coverage, ()) for sums in self._quantisers for coverage in _COVERAGES
        }
        first = min(tried, key=lambda choice: tried[choice].error / (_WORTH_FLOAT_SUMS if choice[0] else 1))
        sums, coverage = best = min(tried, key=lambda choice: tried[choice].error)
        fastest = [tried[choice] for choice in dict.fromkeys((first, best))]
        tried.clear()  # each form of a large model is a hundred megabytes
        yield from fastest
        error = fastest[-1].error
        for in_float in self._float_layers(sums, coverage):
            if (form := self._form(sums, coverage, in_float)).error < _WORTH_A_TRY * error:
                error = form.error
                yield form

    def _form(self, float_sums: bool, coverage: float, in_float: Sequence[str]) -> Form:
        work = self._quantisers[float_sums].work
        in_int8 = [name for name in work if name not in in_float]
        graph = self._quantisers[float_sums].write(in_int8, coverage)
        share = sum(work[name] for name in in_int8) / self._quantisers[float_sums].total_work
        notes = [
            f"INT8 for {share:.0%} of the work",
            f"{len(in_float)} sensitive layers in float" * bool(in_float),
            "float sums" * float_sums,
            "clipped ranges" * (coverage < 1),
        ]
        return Form(graph, "int8", ", ".join(filter(None, notes)), self._error_of(graph))

    def _float_layers(self, float_sums: bool, coverage: float) -> Iterator[list[str]]:
        """Ever more stretches of layers, those first that do most harm for their work. Each step halves the harm."""
        quantiser = self._quantisers[float_sums]
        work = quantiser.work
        stretches = [each.tolist() for each in np.array_split(list(work), min(_STRETCHES, len(work)))]
        harms = [self._error_of(quantiser.write(each, coverage, _FEW_INPUTS)) ** 2 for each in stretches]
        costs = [sum(work[name] + _FETCH * quantiser.weights(name) for name in each) for each in stretches]
        order = sorted(range(len(harms)), key=lambda at: -harms[at] / costs[at])
        last = sum(harms)
        for count in range(1, len(order)):
            if (left := sum(harms[at] for at in order[count:])) <= last / 2:
                last = left
                yield list(itertools.chain.from_iterable(stretches[at] for at in order[:count]))
