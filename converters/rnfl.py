"""Fits a site's RNFL model from its labelled table: a compensation on the healthy eyes, then four classifiers."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from skl2onnx import to_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from converters.errors import ConversionError, ParityError
from converters.parity import Verdict, compare, shortfalls
from converters.recipe import Demands
from edge_runtime.bundles.manifest import Factor, FittedModel, Parity, Rnfl, RnflAnswer, Sector
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.rnfl_table import read_scans
from edge_runtime.capture.scan import HOURS, QUADRANTS, Scan
from edge_runtime.engines.classifiers import proven_classifiers
from edge_runtime.engines.graph import Array
from edge_runtime.engines.protocol import EngineError
from edge_runtime.evaluation.labels import NO, YES
from edge_runtime.record import RNFL
from edge_runtime.screening.rnfl import compensated, screen_scan
from edge_runtime.screening.signals import Runner
from edge_runtime.tables import Limits, column_key

FOLDS = 5
FEWEST_OF_EACH_CLASS = 20
HEALTHY_EYES_FOR_EACH_TERM = 5  # of a regression
PRESENT = 0.9  # the share of eyes that must have a sector or a factor for it to be used
MIN_SIGNAL_STRENGTH = 6
_FINEST_FIRST = (HOURS, tuple(QUADRANTS), ("average",), ("without_nasal",))

_DIAGNOSES = dict.fromkeys((*YES, "1", "1.0", "glaucoma"), True) | dict.fromkeys((*NO, "0", "0.0", "healthy"), False)

Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Case:
    row: int
    patient: str
    scan: Scan
    sick: bool


@dataclass(frozen=True)
class Fit:
    spec: Rnfl
    cases: Sequence[Case]
    left_out: list[str]
    cross_validated: dict[str, Array]  # each member's score for each case
    parity: Parity


def read_cases(path: Path, label: str) -> tuple[list[Case], list[str]]:
    """The labelled scans, and a line for each row that is left out."""
    try:
        with path.open("rb") as file:
            rows = read_scans(file.read(Limits().file_bytes + 1), Limits(rows=100_000))
    except Rejected as rejection:
        raise ConversionError(f"{path}: {rejection.detail}") from None
    if not rows:
        raise ConversionError(f"{path} has no columns of RNFL thickness, such as QUADRANT_S or CLOCKHOUR_1")
    cases, left_out = [], []
    for row in rows:
        keys = [column_key(label) + side for side in ({"right": "od", "left": "os", None: ""}[row.identity.eye], "")]
        if (cell := next((row.others[key] for key in keys if key in row.others), None)) is None:
            raise ConversionError(f"{path} has no column '{label}'; name the diagnosis with --label")
        if isinstance(row.content, Rejected):
            left_out.append(row.content.detail)
        elif (sick := _DIAGNOSES.get(cell.casefold())) is None:
            left_out.append(f"Row {row.number}: {label} is not yes or no, 1 or 0.")
        else:
            cases.append(Case(row.number, row.identity.patient or f"row {row.number}", row.content, sick))
    return cases, left_out


def fit_rnfl(given: Sequence[Case], title: str, *, compensate: bool = True) -> Fit:
    """Raises ConversionError, or ParityError if the ONNX form does not keep scikit-learn's decisions."""
    strong = [
        each for each in given if each.scan.signal_strength is None or each.scan.signal_strength >= MIN_SIGNAL_STRENGTH
    ]

    def is_present(names: Sequence[str]) -> bool:
        return sum(_has(each, names) for each in strong) >= max(PRESENT * len(strong), 1)

    if not (sectors := next(filter(is_present, _FINEST_FIRST), None)):
        raise ConversionError(f"too few eyes with a signal of {MIN_SIGNAL_STRENGTH} or more have the same sectors")
    factors = [name for name in get_args(Factor) if compensate and is_present([name])]
    cases = [each for each in strong if _has(each, [*sectors, *factors])]
    kept = set(map(id, cases))
    left_out = [f"Row {each.row}: a weak signal, or missing values." for each in given if id(each) not in kept]
    patients = [len({each.patient for each in cases if each.sick == sick}) for sick in (False, True)]
    healthy, needed = [each for each in cases if not each.sick], HEALTHY_EYES_FOR_EACH_TERM * (len(factors) + 1)
    if min(patients) < FEWEST_OF_EACH_CLASS or len(healthy) < needed:
        raise ConversionError(
            f"a fit needs {FEWEST_OF_EACH_CLASS} patients with glaucoma and {max(FEWEST_OF_EACH_CLASS, needed)} "
            f"without; there are {patients[1]} and {patients[0]} whose scans can be used"
        )
    pooled = _regression(healthy, sectors, factors)
    groups = {name: [each for each in healthy if each.scan.population == name] for name in _populations(healthy)}
    own = {name: _regression(each, sectors, factors) for name, each in groups.items() if len(each) >= max(needed, 20)}
    inputs = np.array(
        [compensated(each.scan, sectors, factors, own.get(each.scan.population or "", pooled)) for each in cases],
        np.float32,
    )
    members, cross_validated = _classifiers(inputs, cases)

    def original(batch: Array) -> list[Array]:
        return [each.predict_proba(batch)[:, 1] for each in members.values()]

    # Made-up eyes, so that the known answers are no patient's.
    probes = np.random.default_rng(0).normal(inputs.mean(0), inputs.std(0), (16, len(sectors))).astype(np.float32)
    method = FittedModel(
        sectors=cast(tuple[Sector, ...], sectors),
        factors=tuple(factors),
        compensation=pooled,
        populations=own,
        members={name: base64.b64encode(_as_onnx(each, inputs)) for name, each in members.items()},
        known_answers=tuple(
            RnflAnswer(inputs=probe, members=answers)
            for probe, answers in zip(probes.tolist(), np.transpose(original(probes)).tolist(), strict=True)
        ),
    )
    spec = Rnfl(title=title, method=method, min_signal_strength=MIN_SIGNAL_STRENGTH, threshold=0.5)
    try:
        converted = proven_classifiers(method)
    except EngineError as error:
        raise ParityError(str(error)) from error
    remembered = dict(zip(map(bytes, inputs), np.transpose(original(inputs)), strict=True))
    before = _verdicts(cases, spec, lambda batch: list(remembered[bytes(batch[0])][:, None]))
    parity = compare(before, _verdicts(cases, spec, converted), {RNFL: [each.sick for each in cases]})
    if failures := shortfalls(parity, Demands()):
        raise ParityError("; ".join(failures.values()))
    return Fit(spec, cases, left_out, cross_validated, parity)


def _has(case: Case, names: Sequence[str]) -> bool:
    return all(name in case.scan.thickness or name in case.scan.factors for name in names)


def _populations(cases: Sequence[Case]) -> list[str]:
    return sorted({each.scan.population for each in cases if each.scan.population})[:64]


def _regression(healthy: Sequence[Case], sectors: Sequence[str], factors: Sequence[str]) -> Rows:
    thickness = np.array([[each.scan.thickness[name] for name in sectors] for each in healthy])
    terms = np.array([[1.0, *(each.scan.factors[name] for name in factors)] for each in healthy])
    return tuple(map(tuple, LinearRegression(fit_intercept=False).fit(terms, thickness).coef_.tolist()))


def _classifiers(inputs: Array, cases: Sequence[Case]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Each is tuned by a grid search whose folds keep a patient's eyes together."""
    sick = np.array([each.sick for each in cases], int)
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    folds = list(splitter.split(inputs, sick, [each.patient for each in cases]))
    grids: dict[str, tuple[Any, dict[str, list[Any]]]] = {
        "logistic": (LogisticRegression(max_iter=1000), {"C": [0.01, 0.1, 1, 10]}),
        "svm": (
            CalibratedClassifierCV(SVC(), ensemble=False),
            {"estimator__C": [0.3, 3], "estimator__gamma": [0.01, 0.1]},
        ),
        "forest": (RandomForestClassifier(100, min_samples_leaf=5, random_state=0), {"max_depth": [3, 6]}),
        "boosting": (
            GradientBoostingClassifier(min_samples_leaf=5, random_state=0),
            {"max_depth": [1, 3], "learning_rate": [0.03, 0.1]},
        ),
    }
    members, scores = {}, {}
    for name, (classifier, grid) in grids.items():
        # Trees need no scaling, and its rounding would move values across their splits.
        steps = [("scale", StandardScaler())] * (name in ("logistic", "svm")) + [("model", classifier)]
        search = GridSearchCV(
            Pipeline(steps), {f"model__{key}": each for key, each in grid.items()}, scoring="roc_auc", cv=folds
        )
        members[name] = search.fit(inputs, sick).best_estimator_
        scores[name] = cross_val_predict(members[name], inputs, sick, cv=folds, method="predict_proba")[:, 1]
    return members, scores


def _as_onnx(pipeline: Any, inputs: Array) -> bytes:
    options = {id(pipeline[-1]): {"zipmap": False}}
    return bytes(
        to_onnx(pipeline, inputs[:1], options=options, target_opset={"": 18, "ai.onnx.ml": 3}).SerializeToString()
    )


def _verdicts(cases: Sequence[Case], spec: Rnfl, classify: Runner) -> list[Verdict]:
    findings = (screen_scan(each.scan, spec, classify, spec.threshold).finding for each in cases)
    return [Verdict({f"{RNFL}.positive": each.positive}, {RNFL: each.score or 0.0}, {}) for each in findings]
