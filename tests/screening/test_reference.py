"""The shipped bundle on real photographs."""

import csv

import cv2
import numpy as np
import pytest

from edge_runtime.batch import screen_files
from edge_runtime.bundles.archive import REFERENCE_BUNDLE
from edge_runtime.pipeline import Camera
from edge_runtime.screening.screener import Policy


def test_it_is_small_and_quantised(reference):
    assert REFERENCE_BUNDLE.stat().st_size <= 15_000_000
    assert {model.precision for model in reference.manifest.models.values()} == {"int8"}


def test_a_healthy_left_eye_and_its_mirror_image(pipeline, retina):
    left, right = (pipeline.screener.screen(np.ascontiguousarray(each)) for each in (retina, retina[:, ::-1]))
    assert (left.outcome, left.anatomy.eye, right.outcome, right.anatomy.eye) == (
        "no_referral",
        "left",
        "no_referral",
        "right",
    )
    assert (left.anatomy.disc.x, left.anatomy.disc.y) == pytest.approx((225, 640), abs=25)
    assert (left.anatomy.fovea.x, left.anatomy.fovea.y) == pytest.approx((705, 700), abs=30)


def eyelid(pixels):
    return cv2.GaussianBlur(cv2.rectangle(pixels, (0, 0), (1411, 950), (235, 215, 190), -1), (0, 0), 2)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda pixels: cv2.blur(pixels, (55, 55)), "out_of_focus"),
        (lambda pixels: cv2.blur(pixels, (90, 5)), "out_of_focus"),
        (lambda pixels: pixels // 16, "macula_underexposed"),
        (lambda pixels: cv2.convertScaleAbs(pixels, alpha=2.4), "disc_overexposed"),
        (lambda pixels: pixels[:, 260:], "disc_not_visible"),
        (lambda pixels: pixels[:, :640], "macula_not_visible"),
        (eyelid, "obscured"),
    ],
    ids=["defocus", "motion", "dark", "bright", "no disc", "no macula", "eyelid"],
)
def test_a_spoilt_photograph_gets_its_reason(pipeline, retina, spoil, reason):
    screening = pipeline.screener.screen(np.ascontiguousarray(spoil(retina)))
    assert reason in screening.reasons
    assert screening.outcome != "no_referral"


def test_a_small_pupils_shadow_on_the_macula_is_never_a_no_referral(pipeline, real_data):
    ((*_, result),) = screen_files(pipeline, [real_data / "originals/canon_cr2_shadow.jpg"], Camera(), 1)
    assert result.record["reasons"] == ["macula_underexposed"] and result.record["findings"]["glaucoma"]["gradable"]


def report_page(pixels):
    page = np.full((1400, 1000, 3), 255, np.uint8)
    page[100:400, 100:400] = cv2.resize(pixels, (300, 300))
    for y in range(460, 1350, 50):
        cv2.putText(page, "RNFL thickness, superior: 118", (100, y), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)
    return page


@pytest.mark.parametrize(
    "other",
    [
        lambda pixels: pixels[..., ::-1],
        lambda pixels: pixels[..., [1, 1, 1]],
        lambda pixels: np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8),
        lambda pixels: np.full_like(pixels, (200, 140, 110)),
        report_page,
    ],
    ids=["swapped", "red-free", "noise", "skin", "report"],
)
def test_what_is_no_colour_fundus_photograph_is_rejected(pipeline, retina, other):
    assert pipeline.screener.screen(np.ascontiguousarray(other(retina))).outcome == "rejected"


def test_a_black_frame_asks_for_a_retake(pipeline):
    assert pipeline.screener.screen(np.zeros((600, 600, 3), np.uint8)).outcome == "retake"


@pytest.mark.parametrize(
    ("finding", "source", "is_sick"),
    [
        ("glaucoma", "hygd", lambda row: row["glaucoma"] == "1"),
        ("retinopathy", "idrid", lambda row: row["dr_grade"] >= "2"),
        ("macula", "idrid", lambda row: row["oedema_risk"] == "2"),
    ],
)
def test_each_finding_tells_sick_from_healthy_on_a_test_split(pipeline, real_data, finding, source, is_sick):
    with (real_data / "photographs.csv").open() as table:
        rows = [row for row in csv.DictReader(table) if (row["source"], row["split"]) == (source, "test")]
    results = screen_files(
        pipeline, [real_data / row["file"] for row in rows], Camera(policy=Policy(ignore_quality=True)), 1
    )
    scores = np.array([result.record["findings"][finding]["score"] for *_, result in results])
    sick = np.array([is_sick(row) for row in rows])
    assert (scores[sick, None] > scores[~sick]).mean() >= 0.85
