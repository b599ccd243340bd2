"""What an RNFL fit used and measured, for people."""

from collections.abc import Iterator, Sequence

import numpy as np

from converters.rnfl import Case, Fit
from edge_runtime.bundles.manifest import FittedModel, Rnfl
from edge_runtime.engines.classifiers import proven_classifiers
from edge_runtime.engines.graph import Array
from edge_runtime.evaluation.roc import Bootstrap, roc_figures
from edge_runtime.evaluation.statistics import Confusion
from edge_runtime.evaluation.summary import interval
from edge_runtime.record import RNFL
from edge_runtime.screening.rnfl import screen_scan

_SHOWN = 5


def describe(fit: Fit, unread: Sequence[str]) -> Iterator[str]:
    model = fit.spec.method
    assert isinstance(model, FittedModel)
    yield f"Fitted on {len(fit.cases)} eyes, {sum(each.sick for each in fit.cases)} with glaucoma."
    yield from _left_out([*unread, *fit.left_out])
    yield f"Sectors: {', '.join(model.sectors)}. Compensated for: {', '.join(model.factors) or 'nothing'}."
    yield f"Populations with a compensation of their own: {', '.join(model.populations) or 'none'}."
    yield "Cross-validated, on the folds that also chose the settings:"
    for name, scores in (fit.cross_validated | {"vote": np.mean(list(fit.cross_validated.values()), axis=0)}).items():
        yield f"  {name:9} {figures(fit.cases, scores, fit.spec.threshold)}"
    equal, shift = fit.parity.agreement[f"{RNFL}.positive"], fit.parity.largest_shift[RNFL]
    yield f"Parity gate: {equal:.1%} of decisions are scikit-learn's; the largest shift of a score is {shift:.6f}."


def judge(spec: Rnfl, cases: Sequence[Case], unread: Sequence[str] = ()) -> Iterator[str]:
    """On other eyes, as a device would screen them."""
    classify = proven_classifiers(spec.method) if isinstance(spec.method, FittedModel) else None
    scores = [screen_scan(each.scan, spec, classify, spec.threshold).finding.score for each in cases]
    graded = [each for each, score in zip(cases, scores, strict=True) if score is not None]
    yield f"On the test table, {len(graded)} gradable eyes of {len(cases)}:"
    yield from _left_out(unread)
    if graded:
        yield f"  {'vote':9} {figures(graded, np.array([each for each in scores if each is not None]), spec.threshold)}"


def figures(cases: Sequence[Case], scores: Array, threshold: float) -> str:
    truth = np.array([each.sick for each in cases])
    patients = np.unique([each.patient for each in cases], return_inverse=True)[1]
    found = (
        roc_figures(truth, scores, patients, Bootstrap(patients)) | Confusion.of(truth, scores >= threshold).figures()
    )
    return ", ".join(f"{title} {interval(found[title.lower()])}" for title in ("AUC", "sensitivity", "specificity"))


def _left_out(lines: Sequence[str]) -> Iterator[str]:
    if lines:
        yield f"{len(lines)} left out. {' '.join(lines[:_SHOWN])}{' ...' * (len(lines) > _SHOWN)}"
