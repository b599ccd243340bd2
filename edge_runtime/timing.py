"""Measures where the CPU time of screening goes, on this device."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import read_capture
from edge_runtime.pipeline import Camera, Pipeline
from edge_runtime.screening.field import find_field
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.screener import Policy, Screener
from edge_runtime.screening.signals import Runner

TOTAL = "total"
_EVERY_MODEL = Camera(policy=Policy(ignore_quality=True))


def stage_times(
    pipeline: Pipeline, data: bytes, rounds: int, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """The median milliseconds of each stage, from a file's bytes to its record. Raises Rejected for a bad file."""
    spent: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        started = clock()
        yield
        spent[stage].append((clock() - started) * 1000)

    def timed_runner(name: str, runner: Runner) -> Runner:
        def run(batch: Pixels) -> Sequence[Pixels]:
            with timed(f"{name} model"):
                return runner(batch)

        return run

    runners = {name: timed_runner(name, runner) for name, runner in pipeline.screener.runners.items()}
    watched = replace(pipeline, screener=Screener(pipeline.screener.manifest, runners))
    for _ in range(rounds + 1):
        with timed(TOTAL):
            with timed("decode"):
                capture = read_capture(data, "photograph", pipeline.field_pixels)
            watched.process(capture, _EVERY_MODEL)
        if isinstance(capture.content, Rejected):
            raise capture.content
        assert isinstance(capture.content, Photograph)
        with timed("field"):  # the screener does not stop after this step, so it is repeated by itself
            find_field(Pyramid(capture.content.pixels))
    medians = {stage: statistics.median(times[1:]) for stage, times in spent.items()}  # the first round warms up
    total, decode, field = medians.pop(TOTAL), medians.pop("decode"), medians.pop("field")
    rest = total - decode - field - sum(medians.values())
    return {"decode": decode, "field": field, **medians, "views and rules": rest, TOTAL: total}
