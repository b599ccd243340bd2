"""Combines the members of a finding into its score, decision and grade."""

import math
from dataclasses import dataclass, field

from edge_runtime.bundles import manifest
from edge_runtime.screening.heads import sigmoid
from edge_runtime.screening.signals import Map, Signals


@dataclass(frozen=True)
class Finding:
    gradable: bool
    threshold: float
    score: float | None = None
    grade: int | None = None
    members: dict[str, float] = field(default_factory=dict)
    evidence: Map | None = None

    @property
    def positive(self) -> bool | None:
        return None if self.score is None else self.score >= self.threshold


def logit(probability: float) -> float:
    bounded = min(max(probability, 1e-6), 1 - 1e-6)
    return math.log(bounded / (1 - bounded))


def score_finding(signals: Signals, spec: manifest.Finding, threshold: float, *, gradable: bool) -> Finding:
    opinions = {name: signals.number(*member.signals) for name, member in spec.members.items()}
    # Rounded here, so that a record's decision always follows from the score that it shows.
    score = round(_combine(spec, opinions), 6)
    grade = None
    if spec.grades:
        # The grade never contradicts the decision: it is the likeliest on the decision's side.
        side = [each for each in range(len(spec.grades)) if (each >= spec.referable_grade) == (score >= threshold)]
        grade = max(side, key=lambda each: signals.number(spec.grades[each]), default=None)
    evidence = signals.mask(spec.evidence) if spec.evidence and score >= threshold else None
    return Finding(gradable, threshold, score, grade, opinions, evidence)


def _combine(spec: manifest.Finding, opinions: dict[str, float]) -> float:
    weighed = [(member, opinions[name]) for name, member in spec.members.items()]
    if spec.combine == "logistic":
        return float(sigmoid(spec.bias + sum(member.weight * logit(opinion) for member, opinion in weighed)))
    if spec.combine == "vote":
        weighed = [(member, float(opinion >= member.threshold)) for member, opinion in weighed]
    return sum(member.weight * opinion for member, opinion in weighed) / sum(member.weight for member, _ in weighed)
