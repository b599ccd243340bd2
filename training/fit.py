"""Fits what training leaves open: the cup-to-disc correction, and each finding's scale and thresholds."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from converters.recipe import Recipe
from edge_runtime.bundles.manifest import Finding
from edge_runtime.screening.findings import logit
from edge_runtime.screening.heads import sigmoid
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.screener import Policy, Screener, Screening
from training.augment import another_camera
from training.data import UNKNOWN, Example

PREVALENCE = 0.2  # at which a score is a probability
# On held-out cameras scores fall: at 0.9 here, specificity there was 0.97 or more, and sensitivity 0.4 to 0.7.
SPECIFICITIES = {"default": 0.85, "sensitive": 0.75, "specific": 0.95}
FROM_EACH_SOURCE = 400
SMALL_CUP, LARGE_CUP = 0.42, 0.62  # model-labelled outlines are right up to the first, and too small from the second

Correction = tuple[tuple[float, float], ...]


def _retinopathy(example: Example) -> float:
    if example.row["dr_grade"]:
        return float(example.label("dr_grade") >= 2)
    return UNKNOWN  # "any retinopathy" is another question, and its negatives have other diseases


LABELS: dict[str, Callable[[Example], float]] = {
    "glaucoma": lambda example: example.label("glaucoma"),
    "retinopathy": _retinopathy,
    "macula": lambda example: example.macular_disease,
}


def outlined_ratios(screener: Screener, examples: Sequence[Example]) -> Pixels:
    """For each example, the screener's cup-to-disc ratio and the experts'."""
    cuppings = (_screen(screener, each).anatomy.cupping for each in examples)
    return np.array([(cup.vcdr, each.label("vcdr")) for cup, each in zip(cuppings, examples, strict=True) if cup])


def fit_correction(ratios: Pixels) -> Correction:
    """One number is fitted, since 51 masks bear no more: how much too small a large cup is drawn."""

    def correction(rise: float) -> Correction:
        return ((0, 0), (SMALL_CUP, SMALL_CUP), (LARGE_CUP, round(LARGE_CUP + rise, 3)), (0.85, 0.93), (1, 1))

    return min(map(correction, np.arange(0, 0.2, 0.005).tolist()), key=lambda each: _errors(each, ratios).mean())


def cross_validated_errors(ratios: Pixels) -> Pixels:
    """Each ratio's error under the correction that the others give."""
    return np.array([_errors(fit_correction(np.delete(ratios, at, 0)), ratios)[at] for at in range(len(ratios))])


def fit_recipe(recipe: Recipe, screener: Screener, training: Sequence[Example], ratios: Pixels) -> Recipe:
    """`screener` runs the recipe as it is written, in float."""
    anatomy = recipe.anatomy | {"vcdr_correction": fit_correction(ratios)}
    corrected = screener.manifest.anatomy.model_copy(update={"vcdr_correction": anatomy["vcdr_correction"]})
    screener = Screener(screener.manifest.model_copy(update={"anatomy": corrected}), screener.runners)
    rng, taken, screened = np.random.default_rng(0), Counter[str](), {}
    for example in (training[index] for index in rng.permutation(len(training))):
        taken[example.source] += 1
        if taken[example.source] <= FROM_EACH_SOURCE:
            # The networks know these photographs. Through another camera they are less sure, as they will be in use.
            screened[example] = _screen(screener, example, another_camera(rng))
    findings = {name: _calibrated(name, finding, screened) for name, finding in recipe.findings.items()}
    return recipe.model_copy(update={"anatomy": anatomy, "findings": findings})


def _calibrated(name: str, finding: Finding, screened: dict[Example, Screening]) -> Finding:
    cases = [
        (example.source, bool(label), logit(screening.findings[name].score or 0))
        for example, screening in screened.items()
        if screening.findings[name].gradable and not math.isnan(label := LABELS[name](example))
    ]
    _, sick, logits = map(np.array, zip(*cases, strict=True))
    # Within a class each source counts alike, since the source predicts the label.
    counts = Counter(case[:2] for case in cases)
    weights = np.array([1 / counts[case[:2]] for case in cases])
    weights *= np.where(sick, PREVALENCE / weights[sick].sum(), (1 - PREVALENCE) / weights[~sick].sum())
    fitted = LogisticRegression(C=1e4).fit(logits[:, None], sick, weights)
    slope, bias = round(float(fitted.coef_[0, 0]), 3), round(float(fitted.intercept_[0]), 3)
    healthy = sigmoid(slope * logits[~sick] + bias)
    points = {
        point: float(f"{np.quantile(healthy, share, weights=weights[~sick], method='inverted_cdf'):.2g}")
        for point, share in SPECIFICITIES.items()
    }
    members = {key: each.model_copy(update={"weight": each.weight * slope}) for key, each in finding.members.items()}
    changes = {"members": members, "bias": bias, "threshold": points.pop("default"), "operating_points": points}
    return finding.model_copy(update=changes)


def _screen(screener: Screener, example: Example, recolour: Callable[[Pixels], Pixels] | None = None) -> Screening:
    return screener.screen(example.picture().level(0), Policy(ignore_quality=True), recolour)


def _errors(correction: Correction, ratios: Pixels) -> Pixels:
    outlined, reported = np.transpose(correction)
    return np.asarray(np.abs(np.interp(ratios[:, 0], outlined, reported) - ratios[:, 1]))
