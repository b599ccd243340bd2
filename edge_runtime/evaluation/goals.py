"""What a site wants of a study: end points to pass, and rates to set thresholds for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from edge_runtime.evaluation.roc import Rate
from edge_runtime.evaluation.statistics import sample_size

Level = Literal["photograph", "eye", "patient"]
RATES: tuple[Rate, ...] = ("sensitivity", "specificity")
EVERY_FINDING = ""
PLANNED_MARGIN = 0.05  # a study is planned for a true rate this far above the floor

Targets = Mapping[str, Mapping[str, float]]  # by rate, then by finding or EVERY_FINDING


@dataclass(frozen=True)
class Goals:
    floors: Targets = field(default_factory=dict)
    wanted: Targets = field(default_factory=dict)
    level: Level | None = None  # None: patients if all are known, since Wilson's interval assumes independent cases

    def floor(self, finding: str, rate: Rate) -> float:
        """By default the end points of the seven-hospital study that docs/validation.md names."""
        usual = 0.90 if (finding, rate) == ("retinopathy", "specificity") else 0.85
        return _target(self.floors, finding, rate) or usual

    def wanted_rate(self, finding: str, rate: Rate) -> float | None:
        return _target(self.wanted, finding, rate)

    def findings(self) -> set[str]:
        """Those that are named."""
        return {name for each in (*self.floors.values(), *self.wanted.values()) for name in each} - {EVERY_FINDING}


def _target(targets: Targets, finding: str, rate: Rate) -> float | None:
    values = targets.get(rate, {})
    return values.get(finding, values.get(EVERY_FINDING))


def judge(figures: Mapping[str, Any], finding: str, goals: Goals) -> dict[str, Any]:
    """An end point is met when the lower 95% bound lies above its floor. A rate that was not measured meets none."""
    counts = figures["confusion"]
    cases = {"sensitivity": counts["tp"] + counts["fn"], "specificity": counts["tn"] + counts["fp"]}
    verdict: dict[str, Any] = {}
    for rate in RATES:
        floor, value, low = goals.floor(finding, rate), figures[rate]["value"], figures[rate]["low"]
        planned = round(min(floor + PLANNED_MARGIN, (floor + 1) / 2), 6)
        verdict[rate] = {
            "floor": floor,
            "passed": low is not None and low > floor,
            "cases": cases[rate],
            "planned": _needed(planned, floor),
            "observed": _needed(value, floor) if value is not None and value > floor else None,
        }
    return {"passed": all(verdict[rate]["passed"] for rate in RATES), **verdict}


def _needed(expected: float, floor: float) -> dict[str, float]:
    sizes = {"one_sided": sample_size(expected, floor, sides=1), "two_sided": sample_size(expected, floor, sides=2)}
    return {"expected": expected, **{name: math.ceil(size) for name, size in sizes.items()}}
