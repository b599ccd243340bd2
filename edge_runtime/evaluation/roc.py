"""Statistics of scores: the ROC curve, its bootstrap, DeLong's test and the choice of a threshold."""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, stats

from edge_runtime.evaluation.statistics import Z95, Estimate, Flags, Floats, Integers, unknown

DRAWS = 1000
SEED = 0
FIXED_SPECIFICITY = 0.95
CURVE_STEPS = 400  # a curve keeps a point for each such share of its length
_DRAWS_AT_ONCE = 40  # keeps the work in the CPU's cache
_ROUNDING = 1e-9

Rate = Literal["sensitivity", "specificity"]


class Bootstrap:
    """Draws whole patients with replacement. One set of draws serves every figure on those patients."""

    def __init__(self, patients: Integers) -> None:
        self.patients = np.unique(patients)

    @cached_property
    def weights(self) -> list[NDArray[np.uint8]]:
        """How often each patient is in each draw, in blocks of patients by draws."""
        random, size = np.random.default_rng(SEED), len(self.patients)
        blocks = []
        for _ in range(DRAWS // _DRAWS_AT_ONCE):
            draws = random.integers(size, size=(_DRAWS_AT_ONCE, size), dtype=np.int32)
            counts = np.array([np.bincount(draw, minlength=size) for draw in draws], np.uint8)
            blocks.append(np.ascontiguousarray(counts.T))
        return blocks


def roc_figures(truth: Flags, scores: Floats, patients: Integers, bootstrap: Bootstrap) -> dict[str, Any]:
    """The AUC and the sensitivity at 95% specificity, each with a percentile interval, and the curve."""
    if truth.all() or not truth.any():
        return {"auc": unknown(), "sensitivity_at_95_specificity": unknown(), "roc": []}
    step = _steps(truth, scores)
    steps = int(step.max()) + 1
    # A row for each step's ill, then one for each step's well: one product then counts them for many draws.
    tally = sparse.csr_array(
        (np.ones(len(step), np.float32), (step + steps * ~truth, np.searchsorted(bootstrap.patients, patients))),
        shape=(2 * steps, len(bootstrap.patients)),
    )
    observed = tally.sum(axis=1).astype(np.float64)[:, None]
    drawn = np.hstack([_measure(tally @ block.astype(np.float32)) for block in bootstrap.weights])
    values, (lows, highs) = _measure(observed)[:, 0], np.quantile(drawn, [0.025, 0.975], axis=1)
    auc, sensitivity = (
        Estimate(value=float(value), low=float(low), high=float(high))
        for value, low, high in zip(values, lows, highs, strict=True)
    )
    return {"auc": auc, "sensitivity_at_95_specificity": sensitivity, "roc": roc_curve(truth, scores)}


def _steps(truth: Flags, scores: Floats) -> Integers:
    """Each case's straight stretch of the ROC curve, from the highest scores down."""
    distinct, rank = np.unique(-scores, return_inverse=True)
    ill, well = (np.bincount(rank[side], minlength=len(distinct)) > 0 for side in (truth, ~truth))
    turns = (ill[1:] != ill[:-1]) | (well[1:] != well[:-1]) | (ill[1:] & well[1:])
    return np.concatenate([[0], np.cumsum(turns)]).astype(np.int64)[rank]


def _measure(counts: NDArray[Any]) -> Floats:
    """AUC and sensitivity at the fixed specificity, for each column of counts that has both ill and well cases."""
    ill, well = counts.reshape(2, -1, counts.shape[1])
    caught, alarms = ill.cumsum(axis=0), well.cumsum(axis=0)
    positives, negatives = caught[-1].astype(np.float64), alarms[-1].astype(np.float64)
    area = np.einsum("sd,sd->d", well, caught - ill / 2, dtype=np.float64)
    allowed = (alarms <= np.floor((1 - FIXED_SPECIFICITY) * negatives + _ROUNDING).astype(counts.dtype)).sum(axis=0)
    found = np.where(allowed > 0, caught[allowed - 1, np.arange(len(allowed))], 0)
    usable = (positives > 0) & (negatives > 0)
    rates: Floats = np.array([area[usable] / negatives[usable], found[usable]]) / positives[usable]
    return rates


def roc_curve(truth: Flags, scores: Floats) -> list[list[float]]:
    """Pairs of 1 - specificity and sensitivity, thinned to what a plot can show."""
    if truth.all() or not truth.any():
        return []
    step = _steps(truth, scores)
    ill, well = np.bincount(step, truth), np.bincount(step, ~truth)
    points = np.vstack([[0, 0], np.column_stack([well.cumsum() / well.sum(), ill.cumsum() / ill.sum()])])
    _, kept = np.unique(np.ceil(points.mean(axis=1) * CURVE_STEPS), return_index=True)
    thinned: list[list[float]] = points[np.union1d(kept, [len(points) - 1])].round(4).tolist()
    return thinned


def delong(truth: Flags, first: Floats, second: Floats, patients: Integers) -> dict[str, Any]:
    """DeLong's test of two AUCs on the same cases.

    The variance is Obuchowski's (1997), which allows for several cases of one patient and is DeLong's without them.
    """
    patient = np.unique(patients, return_inverse=True)[1]
    ill_patients, well_patients = (len(np.unique(patient[side])) for side in (truth, ~truth))
    if min(ill_patients, well_patients) < 2:
        return {"count": len(truth), "auc": None, "other_auc": None, "difference": unknown(), "p": None}
    placed, other = _placements(truth, first), _placements(truth, second)
    gap, count = placed - other, int(patient.max()) + 1
    difference = float(gap[truth].mean())
    ill, well = (np.bincount(patient[side], gap[side] - difference, count) / side.sum() for side in (truth, ~truth))
    variance = (
        ill_patients / (ill_patients - 1) * (ill @ ill)
        + well_patients / (well_patients - 1) * (well @ well)
        + 2 * count / (count - 1) * (ill @ well)
    )
    error = math.sqrt(max(variance, 0))
    # With no spread at all, the test can only say that equal AUCs are equal.
    p = float(2 * stats.norm.sf(abs(difference) / error)) if error > _ROUNDING else None if difference else 1.0
    return {
        "count": len(truth),
        "auc": float(placed[truth].mean()),
        "other_auc": float(other[truth].mean()),
        "difference": Estimate(value=difference, low=difference - Z95 * error, high=difference + Z95 * error),
        "p": p,
    }


def _placements(truth: Flags, scores: Floats) -> Floats:
    """For each case, the share of the other class that it is rightly ordered against."""
    placed: Floats = stats.rankdata(scores).astype(np.float64)
    placed[truth] = (placed[truth] - stats.rankdata(scores[truth])) / (~truth).sum()
    placed[~truth] = 1 - (placed[~truth] - stats.rankdata(scores[~truth])) / truth.sum()
    return placed


def threshold_for(truth: Flags, scores: Floats, rate: Rate, wanted: float) -> float | None:
    """The threshold between 0 and 1 that reaches `wanted` at the least cost to the other rate, if there is one."""
    ill, well = np.sort(scores[truth]), np.sort(scores[~truth])
    if not len(ill) or not len(well):
        return None
    if rate == "sensitivity":
        above = ill[-max(1, math.ceil(wanted * len(ill) - _ROUNDING))]
        below = well[well < above].max(initial=0)
        above = ill[ill > below].min(initial=above)  # more sensitivity, where it is free
    else:
        below = well[max(1, math.ceil(wanted * len(well) - _ROUNDING)) - 1]
        above = ill[ill > below].min(initial=1)
        below = well[well < above].max(initial=below)
    middle = float(below + above) / 2
    return next((each for digits in range(2, 16) if below < (each := round(middle, digits)) < above), None)
