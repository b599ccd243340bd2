"""The record of one capture, as it is printed, stored and sent. docs/results.md describes each key."""

from typing import Any, Literal, TypedDict

SCHEMA = 1
RNFL = "rnfl"  # the finding of an OCT scan
DISCLAIMER = "fundus-edge is not a cleared medical device, and its reference bundle is for evaluation only."

Outcome = Literal["refer", "no_referral", "retake", "rejected", "failed"]
Eye = Literal["left", "right"]


class _AnyFinding(TypedDict):
    gradable: bool
    score: float | None
    threshold: float
    positive: bool | None


class FindingRecord(_AnyFinding, total=False):
    grade: int | None  # for findings that have grades
    members: dict[str, float]  # for findings with more than one member
    referable: bool  # present, and false, for findings that never cause a referral
    method: str  # of `rnfl`: the rule or the model that gave the score
    thickness: float | None  # of `rnfl`: the mean, in micrometres


class _AnyRecord(TypedDict):
    schema: int
    id: str
    file: str
    camera: str | None
    patient: str | None
    eye: Eye | None
    eye_conflict: bool  # the stated eye and the anatomy disagree
    taken: str | None  # ISO 8601, as the camera stated it
    outcome: Outcome
    reasons: list[str]
    detail: str | None  # a sentence on what is amiss with the capture; it never names a file or a patient
    field: dict[str, float] | None
    anatomy: dict[str, Any] | None
    quality: dict[str, float] | None
    findings: dict[str, FindingRecord]
    bundle: str
    engine: str
    calibration: str | None


class Record(_AnyRecord, total=False):
    row: int  # for an eye of an RNFL table


def gradability(record: Record) -> Literal["good", "retake", "fault"]:
    """All that the light and the `event` topic may show. It must not betray the outcome: the patient can see it."""
    if record["outcome"] == "failed":
        return "fault"
    return "retake" if record["reasons"] else "good"
