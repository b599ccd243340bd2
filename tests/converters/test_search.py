"""The search, with forms whose faults are known."""

from types import SimpleNamespace

import pytest

from converters.errors import ParityError
from converters.forms import Form
from converters.parity import Verdict, compare, shortfalls
from converters.recipe import Demands
from converters.search import Search
from edge_runtime.engines.selection import Candidate


def verdicts(scores):
    return [Verdict({"x.positive": each >= 0.5}, {"x": each}, {"x.positive": [each]}) for each in scores]


SCORES = [number / 200 for number in range(200)]


class Gate:
    """Each model's graph is the shift that it adds to every score."""

    originals = verdicts(SCORES)

    def screen(self, instead):
        shift = sum(runner(SimpleNamespace(tobytes=bytes)) for runner in instead.values())
        return verdicts([each + shift for each in SCORES])

    def compare(self, instead):
        return compare(self.originals, self.screen(instead), {})


def search(**ladders):
    engine = SimpleNamespace(load=lambda graph: lambda _: float(graph))
    forms = {
        name: iter([Form(str(each).encode(), "float" if each is shifts[-1] else "int8", "") for each in shifts])
        for name, shifts in ladders.items()
    }
    chosen, _ = Search(Gate(), {Candidate("openvino"): engine}, Demands(), print).run(forms)
    return {name: float(form.graph) for name, form in chosen.items()}


def test_only_the_model_that_does_the_harm_is_slowed_down_and_only_as_far_as_needed():
    assert search(sound=[0.001, 0.0], touchy=[0.2, 0.05, 0.004, 0.0]) == {"sound": 0.001, "touchy": 0.004}


def test_nothing_is_chosen_if_even_float_fails():
    with pytest.raises(ParityError, match="even in float"):
        search(broken=[0.2, 0.1])


def test_an_unchanged_auc_does_not_hide_changed_decisions_nor_the_other_way_round():
    truth = {"x": [each >= 0.25 for each in SCORES]}
    shifted = compare(verdicts(SCORES), verdicts([each + 0.02 for each in SCORES]), truth)
    assert shifted.auc["x"] == (1, 1) and "98.0%" in shortfalls(shifted, Demands())["x.positive"]
    shuffled = compare(verdicts(SCORES), verdicts(SCORES[99::-1] + SCORES[100:]), truth)
    assert shuffled.agreement["x.positive"] == 1 and "AUC" in shortfalls(shuffled, Demands())["x.positive"]
