"""Glaucoma from an OCT scan's nerve fibre layer thickness."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np

from edge_runtime.bundles.manifest import FittedModel, NormRule, Rnfl
from edge_runtime.capture.scan import Scan
from edge_runtime.screening.findings import Finding
from edge_runtime.screening.heads import ModelFault
from edge_runtime.screening.signals import Runner

_UNORIENTED = " Nothing shows which way round its clock hours run: export the eye and the quadrants too."


@dataclass(frozen=True)
class ScanScreening:
    finding: Finding
    reasons: tuple[str, ...]
    detail: str | None


def screen_scan(
    scan: Scan, spec: Rnfl, classify: Runner | None, threshold: float, *, ungated: bool = False
) -> ScanScreening:
    """`classify` runs a fitted model's members. With `ungated`, a scan that cannot be graded keeps its score."""
    method = spec.method
    missing = [each for each in method.sectors if each not in scan.thickness]
    if isinstance(method, NormRule):
        members = _against_norms(scan, method)
        score = max(members.values(), default=None)
    else:
        missing += [each for each in method.factors if each not in scan.factors]  # type: ignore[misc]
        members = {} if missing else _classified(scan, method, classify)
        score = fmean(members.values()) if members else None
    score = None if score is None else round(score, 6)
    reasons = (
        [] if scan.signal_strength is None or scan.signal_strength >= spec.min_signal_strength else ["weak_signal"]
    )
    # One thin sector is enough to refer, but only all of them can clear an eye.
    gradable = not reasons and score is not None and (not missing or score >= threshold)
    reasons += ["missing_values"] * bool(missing)
    finding = Finding(gradable, threshold, score, None, members) if gradable or ungated else Finding(False, threshold)
    detail = f"The scan lacks {', '.join(missing)}.{_UNORIENTED * scan.unoriented}" if missing else None
    return ScanScreening(finding, tuple(reasons), detail)


def compensated(
    scan: Scan, sectors: Sequence[str], factors: Sequence[str], rows: Sequence[Sequence[float]]
) -> list[float]:
    """Each sector, less what a healthy eye with the same factors has."""
    expected = np.array(rows) @ [1.0, *(scan.factors[each] for each in factors)]
    return [scan.thickness[sector] - usual for sector, usual in zip(sectors, expected.tolist(), strict=True)]


def _against_norms(scan: Scan, rule: NormRule) -> dict[str, float]:
    years = scan.factors.get("age", rule.age) - rule.age
    return {
        sector: 1 - NormalDist(norm.mean + norm.slope * years, norm.sd).cdf(scan.thickness[sector])
        for sector, norm in rule.sectors.items()
        if sector in scan.thickness
    }


def _classified(scan: Scan, model: FittedModel, classify: Runner | None) -> dict[str, float]:
    assert classify
    rows = model.populations.get(scan.population or "", model.compensation)
    answers = classify(np.array([compensated(scan, model.sectors, model.factors, rows)], np.float32))
    probabilities = [float(each[0]) for each in answers]
    if not all(-1e-4 <= each <= 1.0001 for each in probabilities):
        raise ModelFault("the RNFL model gave a value that is no probability")
    return {name: min(max(each, 0.0), 1.0) for name, each in zip(model.members, probabilities, strict=True)}
