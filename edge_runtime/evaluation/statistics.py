"""Statistics of counts: proportions, agreement and sample size. Every interval is two-sided at 95%."""

import math
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

Z95 = float(stats.norm.ppf(0.975))


class Estimate(TypedDict):
    """All None where the data cannot give the figure, such as a sensitivity with nobody ill."""

    value: float | None
    low: float | None
    high: float | None


def unknown() -> Estimate:
    return {"value": None, "low": None, "high": None}


def proportion(count: int, total: int) -> Estimate:
    """With Wilson's interval."""
    if not total:
        return unknown()
    interval = stats.binomtest(count, total).proportion_ci(method="wilson")
    return {"value": count / total, "low": float(interval.low), "high": float(interval.high)}


@dataclass(frozen=True)
class Confusion:
    tp: int
    fn: int
    fp: int
    tn: int

    @classmethod
    def of(cls, truth: Flags, positive: Flags) -> "Confusion":
        tn, fp, fn, tp = np.bincount(2 * truth + positive, minlength=4).tolist()
        return cls(tp, fn, fp, tn)

    def figures(self) -> dict[str, Any]:
        tp, fn, fp, tn = self.tp, self.fn, self.fp, self.tn
        return {
            "count": tp + fn + fp + tn,
            "confusion": {"tp": tp, "fn": fn, "fp": fp, "tn": tn},
            "sensitivity": proportion(tp, tp + fn),
            "specificity": proportion(tn, tn + fp),
            "accuracy": proportion(tp + tn, tp + fn + fp + tn),
            "precision": proportion(tp, tp + fp),
            "negative_predictive_value": proportion(tn, tn + fn),
            "f1": 2 * tp / (2 * tp + fp + fn) if tp + fp + fn else None,
        }


def cross_table(first: NDArray[Any], second: NDArray[Any]) -> Integers:
    """How often each pair of grades (or of no and yes) was given; `first` runs down the rows."""
    rows, columns = first.astype(np.int64), second.astype(np.int64)
    size = 1 + int(max(rows.max(initial=1), columns.max(initial=1)))
    return np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)


def kappa(table: Integers) -> Estimate:
    """Cohen's kappa with quadratic weights, which for two classes is the plain kappa.

    The interval is the large-sample one of Fleiss, Cohen and Everitt (1969).
    """
    total = int(table.sum())
    if not total or table.diagonal().max() == total:
        return unknown()
    share, grades = table / total, np.arange(len(table))
    weights = 1 - (np.subtract.outer(grades, grades) / grades[-1]) ** 2
    rows, columns = share.sum(axis=1), share.sum(axis=0)
    chance = float(rows @ weights @ columns)
    value = (float((weights * share).sum()) - chance) / (1 - chance)
    spread = (share * (weights - np.add.outer(weights @ columns, rows @ weights) * (1 - value)) ** 2).sum()
    variance = (spread - (value - chance * (1 - value)) ** 2) / (total * (1 - chance) ** 2)
    margin = Z95 * math.sqrt(max(variance, 0))
    return {"value": value, "low": max(value - margin, -1.0), "high": min(value + margin, 1.0)}


def sample_size(expected: float, floor: float, *, sides: int, power: float = 0.8) -> float:
    """Cases needed to show, at the 5% level, that a proportion which is truly `expected` lies above `floor`."""
    level, strength = stats.norm.ppf([1 - 0.05 / sides, power])
    spread = level * math.sqrt(floor * (1 - floor)) + strength * math.sqrt(expected * (1 - expected))
    return float((spread / (expected - floor)) ** 2)
