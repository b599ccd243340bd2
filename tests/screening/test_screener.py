"""The rules from signals to an outcome, with models whose answers the test dictates."""

import cv2
import numpy as np
import pytest

from edge_runtime.bundles.manifest import Manifest
from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.reader import Capture
from edge_runtime.pipeline import Camera, Pipeline
from edge_runtime.record import gradability
from edge_runtime.screening.screener import Policy, Screener

MANIFEST = {
    "name": "scripted",
    "version": 1,
    "models": {
        "where": {"view": {"size": 64}, "heads": [{"kind": "point", "labels": ["disc", "fovea"]}]},
        "outline": {
            "view": {"region": "disc", "size": 64},
            "heads": [{"kind": "mask", "labels": ["disc", "cup"], "logits": False}],
        },
        "gate": {"view": {"size": 64}, "heads": [{"kind": "mask", "labels": ["blur"], "logits": False}]},
        "grader": {"view": {"size": 64}, "heads": [{"kind": "sigmoid", "labels": ["a", "b", "c"], "logits": False}]},
    },
    "anatomy": {
        "disc": "where.disc",
        "fovea": "where.fovea",
        "disc_outline": ["outline.disc"],
        "cup_outline": ["outline.cup"],
    },
    "quality": {"faults": [{"signal": "gate.blur", "reason": "out_of_focus"}]},
    "findings": {
        "glaucoma": {"region": "disc", "members": {"a": {"signals": ["grader.a"]}}, "operating_points": {"keen": 0.05}},
        "macula": {"region": "macula", "members": {"b": {"signals": ["grader.b"]}}},
    },
}
HEALTHY = (0.1, 0.1, 0.1)


def blur(columns=slice(0)):
    values = np.full((1, 1, 16, 16), 0.01, np.float32)
    values[..., columns] = 0.99
    return values


def screened(scores=HEALTHY, *, disc=(0.8, 0.5), fovea=(0.45, 0.5), gate=None, colour=(170, 80, 40), **others):
    outlines = np.zeros((1, 2, 128, 128), np.float32)
    cv2.circle(outlines[0, 0], (64, 64), 32, 1, -1)
    cv2.circle(outlines[0, 1], (58, 61), 16, 1, -1)
    answers = {
        "where": [[*disc, *fovea]],
        "outline": outlines,
        "gate": blur() if gate is None else gate,
        "grader": [scores],
    }
    runners = {name: lambda _, answer=answer: [np.array(answer, np.float32)] for name, answer in answers.items()}
    pixels = cv2.circle(np.zeros((500, 500, 3), np.uint8), (250, 250), 250, colour, -1)
    others.pop("paint", lambda _: None)(pixels)
    capture = Capture("a.jpg", Identity(eye=others.pop("eye", None)), "digest", Photograph(pixels, 4.0))
    manifest = Manifest.model_validate(MANIFEST | others.pop("manifest", {}))
    return Pipeline(Screener(manifest, runners), "scripted").process(capture, Camera(policy=Policy(**others))).record


def test_no_referral_needs_every_finding_gradable_and_negative():
    record = screened()
    assert (record["outcome"], record["reasons"], record["eye"]) == ("no_referral", [], "right")
    assert record["findings"]["macula"] == {"gradable": True, "score": 0.1, "threshold": 0.5, "positive": False}


def test_coordinates_are_those_of_the_source_picture():
    record = screened()
    assert record["field"] == pytest.approx({"x": 1000, "y": 1000, "radius": 1000}, abs=8)
    assert record["anatomy"]["disc"] == pytest.approx({"x": 1600, "y": 1000, "diameter": 280}, abs=10)


@pytest.mark.parametrize(("disc", "fovea"), [((0.8, 0.5), (0.45, 0.5)), ((0.2, 0.5), (0.55, 0.5))])
def test_cup_and_rims_follow_the_outlines_and_the_eye(disc, fovea):
    anatomy = screened(disc=disc, fovea=fovea)["anatomy"]
    wide, narrow = ("nasal", "temporal") if disc > fovea else ("temporal", "nasal")
    assert anatomy["vcdr"] == pytest.approx(0.5, abs=0.01)
    assert anatomy["rims"] == pytest.approx({"inferior": 0.29, "superior": 0.2, wide: 0.34, narrow: 0.15}, abs=0.01)
    assert anatomy["isnt"] is False


def test_a_disc_centred_narrow_field_is_gradable_for_glaucoma_alone():
    aim = {"disc": (0.5, 0.5), "fovea": (0.02, 0.5)}
    record = screened(**aim)
    assert (record["outcome"], record["reasons"]) == ("retake", ["macula_not_visible"])
    assert record["findings"]["glaucoma"]["gradable"]
    assert record["findings"]["macula"] == {"gradable": False, "score": None, "threshold": 0.5, "positive": None}
    assert screened(**aim, required=("glaucoma",))["outcome"] == "no_referral"


def test_a_referral_keeps_its_reasons_and_the_light_does_not_betray_it():
    sick = screened((0.9, 0.1, 0.1), fovea=(0.02, 0.5))
    assert (sick["outcome"], sick["reasons"], gradability(sick)) == ("refer", ["macula_not_visible"], "retake")
    assert gradability(screened((0.9, 0.9, 0.9))) == gradability(screened()) == "good"


def test_a_positive_finding_refers_even_where_it_is_not_required():
    assert screened((0.1, 0.9, 0.1), required=("glaucoma",))["outcome"] == "refer"


def test_ignoring_quality_fills_in_scores_and_changes_no_verdict():
    record = screened((0.9, 0.9, 0.9), gate=blur(slice(None)), ignore_quality=True)
    assert (record["outcome"], record["reasons"]) == ("retake", ["out_of_focus"])
    assert [(each["gradable"], each["score"]) for each in record["findings"].values()] == [(False, 0.9)] * 2


def test_blur_blocks_only_the_region_that_it_covers():
    findings = screened(gate=blur(slice(11, None)))["findings"]
    assert (findings["glaucoma"]["gradable"], findings["macula"]["gradable"]) == (False, True)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"disc": (0.97, 0.5), "fovea": (0.6, 0.5)}, "disc_not_visible"),
        ({"paint": lambda pixels: cv2.circle(pixels, (400, 250), 40, (255, 255, 200), -1)}, "disc_overexposed"),
        ({"paint": lambda pixels: cv2.circle(pixels, (225, 250), 110, (8, 4, 2), -1)}, "macula_underexposed"),
    ],
)
def test_each_fault_of_framing_and_light_has_its_reason(change, reason):
    record = screened(**change)
    assert (record["outcome"], record["reasons"]) == ("retake", [reason])


@pytest.mark.parametrize("colour", [(40, 80, 170), (120, 120, 120)], ids=["swapped", "infrared"])
def test_wrong_colours_are_never_graded_whatever_the_bundle(colour):
    record = screened(colour=colour)
    assert (record["outcome"], record["reasons"], record["anatomy"]) == ("rejected", ["not_a_fundus"], None)


@pytest.mark.parametrize("scores", [(np.nan, 0.1, 0.1), (0, 0, 0), (0.1, 0.1)], ids=["nan", "zeros", "short"])
def test_a_broken_engine_fails_and_never_reads_as_healthy(scores):
    record = screened(scores)
    assert (record["outcome"], record["findings"], gradability(record)) == ("failed", {}, "fault")


def test_a_required_finding_that_the_bundle_lacks_fails():
    record = screened(required=("retinopathy",))
    assert record["outcome"] == "failed"
    assert "no finding 'retinopathy'" in record["detail"]


@pytest.mark.parametrize("choice", ["keen", 0.1])
def test_a_site_chooses_its_operating_point(choice):
    assert screened(thresholds={"glaucoma": choice})["outcome"] == "refer"


def test_the_stated_eye_wins_and_the_disagreement_is_recorded():
    record = screened(eye="left")
    assert (record["eye"], record["eye_conflict"]) == ("left", True)
    assert not screened(eye="right")["eye_conflict"]


@pytest.mark.parametrize(
    ("combine", "score"), [("mean", 0.5), ("vote", 2 / 3), ("logistic", 0.6 * 0.8 * 0.1 / (0.048 + 0.072))]
)
def test_members_combine(combine, score):
    members = {name: {"signals": [f"grader.{name}"]} for name in "abc"}
    findings = {"glaucoma": {"region": "disc", "members": members, "combine": combine}}
    finding = screened((0.6, 0.8, 0.1), manifest={"findings": findings})["findings"]["glaucoma"]
    assert finding["score"] == pytest.approx(score, abs=1e-5)
    assert finding["members"] == pytest.approx({"a": 0.6, "b": 0.8, "c": 0.1})


@pytest.mark.parametrize(("threshold", "grade"), [(0.15, 2), (0.5, 0)])
def test_the_grade_never_contradicts_the_decision(threshold, grade):
    spec = {
        "region": "macula",
        "members": {"c": {"signals": ["grader.c"]}},
        "grades": ["grader.a", "grader.b", "grader.c"],
    }
    record = screened(
        (0.7, 0.1, 0.2), manifest={"findings": {"retinopathy": spec}}, thresholds={"retinopathy": threshold}
    )
    assert record["findings"]["retinopathy"]["grade"] == grade
