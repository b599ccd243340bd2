import itertools
import json

import pytest
from typer.testing import CliRunner

from edge_runtime.cli.main import app
from edge_runtime.timing import stage_times


def test_every_model_is_timed_and_the_stages_add_up(pipeline, retina_jpeg):
    times = stage_times(pipeline, retina_jpeg, 1, clock=itertools.count().__next__)
    assert {f"{name} model" for name in pipeline.screener.manifest.models} < set(times)
    assert times.pop("total") == pytest.approx(sum(times.values()))


def test_bench_needs_no_photographs():
    result = CliRunner().invoke(app, ["bench", "--rounds", "1", "--json"])
    assert json.loads(result.stdout)["demo, 12 MP"]["total"] > 0


def test_bench_names_a_file_that_it_cannot_measure():
    result = CliRunner().invoke(app, ["bench", __file__])
    assert result.exit_code == 2
    assert "test_bench.py" in result.stderr
