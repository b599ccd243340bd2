"""The parity gate: the product's own screening, once with the original networks and once with an engine."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from converters.parity import Verdict, compare
from converters.photographs import Photographs
from edge_runtime.batch import in_order
from edge_runtime.bundles.manifest import Manifest, Parity
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.screener import Policy, Screener
from edge_runtime.screening.signals import Runner


def remembering(runner: Runner) -> Runner:
    """The search screens the same photographs again and again, with most models and their inputs unchanged."""
    answers: dict[bytes, Sequence[Pixels]] = {}

    def run(batch: Pixels) -> Sequence[Pixels]:
        key = hashlib.sha256(batch.tobytes()).digest()
        if key not in answers:
            answers[key] = runner(batch)
        return answers[key]

    return run


class Gate:
    def __init__(
        self, manifest: Manifest, originals: Mapping[str, Runner], photographs: Photographs, workers: int
    ) -> None:
        self._manifest, self._photographs, self._workers = manifest, photographs, workers
        self._runners = {name: remembering(runner) for name, runner in originals.items()}
        self._truth = {
            name: [labels.get(path) for path in photographs.gate] for name, labels in photographs.truth.items()
        }
        self.originals = self.screen({})

    def screen(self, instead: Mapping[str, Runner]) -> list[Verdict]:
        """The gate's photographs, with these runners in place of the originals."""
        screener = Screener(self._manifest, {**self._runners, **instead})

        def judge(path: Path) -> Verdict:
            return Verdict.of(screener.screen(self._photographs.pixels(path)))

        return list(in_order(judge, self._photographs.gate, self._workers))

    def compare(self, instead: Mapping[str, Runner]) -> Parity:
        return compare(self.originals, self.screen(instead), self._truth)

    def calibration_inputs(self) -> dict[str, list[Pixels]]:
        """What screening feeds each model for the calibration photographs, those that need a retake included."""
        inputs = defaultdict(list)

        def feed(path: Path) -> dict[str, Pixels]:
            fed: dict[str, Pixels] = {}

            def recording(name: str) -> Runner:
                return lambda batch: self._runners[name](fed.setdefault(name, batch))

            screener = Screener(self._manifest, {name: recording(name) for name in self._runners})
            screening = screener.screen(self._photographs.pixels(path), Policy(ignore_quality=True))
            return fed if screening.outcome != "rejected" else {}

        for fed in in_order(feed, self._photographs.calibration, self._workers):
            for name, batch in fed.items():
                inputs[name].append(batch)
        return inputs
