import numpy as np
import pytest

from edge_runtime.bundles.manifest import Head
from edge_runtime.screening.heads import ModelFault, Peak, decode_head


def decoded(kind, labels, values, **options):
    return decode_head(Head(kind=kind, labels=tuple(labels), **options), np.array([values], np.float32))


def test_softmax_survives_huge_logits():
    assert decoded("softmax", "abc", [1000, 1000, -1000]) == pytest.approx({"a": 0.5, "b": 0.5, "c": 0})


def test_sigmoid_and_ready_probabilities():
    assert decoded("sigmoid", "ab", [0, np.log(3)]) == pytest.approx({"a": 0.5, "b": 0.75})
    assert decoded("sigmoid", "a", [0.2], logits=False) == pytest.approx({"a": 0.2})


def test_an_ordinal_head_that_contradicts_itself_keeps_the_graver_opinion():
    grades = decoded("ordinal", "abcd", [0.9, 0.2, 0.6], logits=False)
    assert grades == pytest.approx({"a": 0.1, "b": 0.3, "c": 0.0, "d": 0.6})


def test_a_heatmap_is_read_finer_than_its_cells():
    centres = np.arange(32) + 0.5
    heat = 0.8 * np.outer(np.exp(-0.5 * (centres - 20.75) ** 2), np.exp(-0.5 * (centres - 7.2) ** 2))
    peak = decoded("heatmap", "a", [heat], logits=False)["a"]
    assert (peak.x * 32, peak.y * 32) == pytest.approx((7.2, 20.75), abs=0.05)


def test_points_and_exclusive_masks():
    assert decoded("point", "ab", [0.25, 0.5, 0.75, 1]) == {"a": Peak(0.25, 0.5, 1), "b": Peak(0.75, 1, 1)}
    assert decoded("mask", "ab", np.ones((2, 4, 4)) * 9, exclusive=True)["b"] == pytest.approx(np.full((4, 4), 0.5))


@pytest.mark.parametrize("values", [[0, np.nan], [np.inf, 0], [1, 2, 3]])
def test_an_output_that_makes_no_sense_is_a_fault(values):
    with pytest.raises(ModelFault):
        decoded("softmax", "ab", values)
