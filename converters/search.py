"""Looks for the fastest forms of the models with which every engine passes the parity gate."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from converters.errors import ParityError
from converters.forms import Form
from converters.gate import Gate, remembering
from converters.parity import harm, shortfalls
from converters.recipe import Demands
from edge_runtime.bundles.manifest import Parity
from edge_runtime.engines.float_form import float_form
from edge_runtime.engines.protocol import Engine
from edge_runtime.engines.selection import Candidate
from edge_runtime.engines.signed_form import signed_form
from edge_runtime.screening.signals import Runner


@dataclass
class Search:
    gate: Gate
    engines: Mapping[Candidate, Engine]
    demands: Demands
    say: Callable[[str], None]
    _runners: dict[tuple[Candidate, Form], Runner] = field(default_factory=dict)

    def run(self, ladders: Mapping[str, Iterator[Form]]) -> tuple[dict[str, Form], dict[str, Parity]]:
        """The chosen form of each model, and the figures of each engine. Raises ParityError."""
        chosen = {name: self._next(name, ladder) for name, ladder in ladders.items()}
        while True:
            figures, quantised = {}, [name for name, form in chosen.items() if form.precision == "int8"]
            for candidate in (each for each in self.engines if quantised or each.precision == "int8"):
                title = f"{candidate.engine} {candidate.precision if quantised else 'float'}"
                figures[title] = self.gate.compare({name: self._runner(candidate, chosen[name]) for name in chosen})
                failures = shortfalls(figures[title], self.demands)
                self.say(f"Parity gate, {title}: {'; '.join(failures.values()) or 'passed'}")
                if failures:
                    break
            else:
                return chosen, figures
            if not quantised:
                raise ParityError(f"even in float, on {candidate.engine}, {'; '.join(failures.values())}")
            culprit = self._culprit({name: self._runner(candidate, chosen[name]) for name in quantised}, failures)
            self._runners = {key: runner for key, runner in self._runners.items() if key[1] is not chosen[culprit]}
            chosen[culprit] = self._next(culprit, ladders[culprit])

    def signed(self, chosen: Mapping[str, Form], simulator: Candidate) -> tuple[dict[str, Runner], Parity]:
        """The models that also pass in TensorRT's signed form, simulated on the CPU. There the others run in float."""
        others = {name: self._runner(simulator, form) for name, form in chosen.items()}
        signed = {
            name: remembering(self.engines[simulator].load(signed_form(form.graph)))
            for name, form in chosen.items()
            if form.precision == "int8"
        }
        while (failures := shortfalls(parity := self.gate.compare(others | signed), self.demands)) and signed:
            del signed[self._culprit(signed, failures)]
        self.say(f"Parity gate, TensorRT's form: INT8 passed for {', '.join(signed) or 'no model'}")
        return signed, parity

    def _next(self, name: str, ladder: Iterator[Form]) -> Form:
        form = next(ladder)
        self.say(
            f"Model {name}: {form.summary}" + (f"; error {form.error:.1%} of its outputs' spread" if form.error else "")
        )
        return form

    def _runner(self, candidate: Candidate, form: Form) -> Runner:
        if (candidate, form) not in self._runners:
            is_stored_form = candidate.precision == "int8" or form.precision == "float"
            graph = form.graph if is_stored_form else float_form(form.graph)
            self._runners[candidate, form] = remembering(self.engines[candidate].load(graph))
        return self._runners[candidate, form]

    def _culprit(self, suspects: Mapping[str, Runner], failures: Mapping[str, str]) -> str:
        """The model that, with all the others original, does most to the decisions that failed."""
        if len(suspects) == 1:
            return next(iter(suspects))
        return max(
            suspects, key=lambda name: harm(self.gate.originals, self.gate.screen({name: suspects[name]}), failures)
        )
