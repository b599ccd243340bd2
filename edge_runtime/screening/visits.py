"""The rules that turn one patient's captures into the outcome of a visit."""

from collections.abc import Collection, Sequence
from typing import Literal, TypedDict

from edge_runtime.record import RNFL, Eye, FindingRecord, Record

EYES: tuple[Eye, ...] = ("right", "left")
TRIES = 3  # ungradable photographs of one eye, after which the light stops asking
VCDR_ASYMMETRY = 0.2

EyeState = Literal["positive", "negative", "ungradable", "eye_conflict", "not_photographed"]


class Evidence(FindingRecord):
    capture: str  # the id of the photograph that it comes from


class EyeSummary(TypedDict):
    state: EyeState
    gradable: bool  # for every required finding
    captures: list[str]
    findings: dict[str, Evidence]
    vcdr: float | None


class Verdict(TypedDict):
    outcome: Literal["refer", "no_referral", "incomplete"]
    reasons: list[str]  # the positive findings, then `ungradable`, `eye_conflict` and `not_photographed`
    flags: list[str]
    eyes: dict[Eye, EyeSummary]
    vcdr_difference: float | None


def judge_visit(records: Sequence[Record], required: Collection[str]) -> Verdict:
    """The order of the records does not matter, so no later photograph can erase a finding."""
    photographs = list(filter(_is_photograph, records))
    eyes = {eye: _summarise([each for each in photographs if each["eye"] == eye], required) for eye in EYES}
    states = {summary["state"] for summary in eyes.values()}
    # An ungradable photograph often does not show which eye it is. It may be the one that is missing.
    if "not_photographed" in states and any(each["eye"] is None and each["reasons"] for each in photographs):
        states.add("ungradable")
    positive = {name for each in photographs for name, finding in each["findings"].items() if _refers(finding)}

    outcome: Literal["refer", "no_referral", "incomplete"] = (
        "refer" if positive or "ungradable" in states else "no_referral" if states == {"negative"} else "incomplete"
    )
    right, left = (eyes[eye]["vcdr"] for eye in EYES)
    difference = None if right is None or left is None else round(abs(right - left), 3)
    return {
        "outcome": outcome,
        "reasons": sorted(positive)
        + [each for each in ("ungradable", "eye_conflict", "not_photographed") if each in states],
        "flags": ["vcdr_asymmetry"] if difference is not None and difference > VCDR_ASYMMETRY else [],
        "eyes": eyes,
        "vcdr_difference": difference,
    }


def tries_left(records: Sequence[Record], latest: Record) -> int:
    """How many more photographs, or scans, of its eye the light may ask for."""
    alike = (each for each in records if (each["eye"], "row" in each) == (latest["eye"], "row" in latest))
    tries = [each for each in alike if _is_photograph(each) and each["reasons"]]
    return max(0, TRIES - len(tries))


def _is_photograph(record: Record) -> bool:
    """A dense cataract can leave nothing that looks like a retina, so such a picture counts. A broken file does not."""
    return bool(record["findings"]) or "not_a_fundus" in record["reasons"]


def _is_a_try_at(name: str, record: Record) -> bool:
    """A scan is no try at a photograph's findings, nor a photograph at a scan's."""
    return (name == RNFL) == (RNFL in record["findings"])


def _refers(finding: FindingRecord) -> bool:
    return bool(finding["gradable"] and finding["positive"] and finding.get("referable", True))


def _summarise(photographs: Sequence[Record], required: Collection[str]) -> EyeSummary:
    best_first = sorted(photographs, key=lambda each: (-(each["quality"] or {}).get("score", 0.0), each["id"]))
    trusted = [each for each in best_first if not each["eye_conflict"]]
    graded = {name for each in photographs for name, finding in each["findings"].items() if finding["gradable"]}
    findings: dict[str, Evidence] = {}
    for name in sorted(graded):
        candidates = [each for each in best_first if name in each["findings"] and each["findings"][name]["gradable"]]
        positives = [each for each in candidates if each["findings"][name]["positive"]]
        positives.sort(key=lambda each: -(each["findings"][name]["score"] or 0.0))
        if usable := positives or [each for each in candidates if not each["eye_conflict"]]:
            findings[name] = {**usable[0]["findings"][name], "capture": usable[0]["id"]}

    state: EyeState
    if any(map(_refers, findings.values())):
        state = "positive"
    elif findings and findings.keys() >= set(required):
        state = "negative"
    elif not any(_is_a_try_at(name, each) for name in set(required) - findings.keys() for each in photographs):
        state = "not_photographed"
    else:
        state = "eye_conflict" if graded and graded >= set(required) else "ungradable"
    ratios = ((each["anatomy"] or {}).get("vcdr") for each in trusted)
    return {
        "state": state,
        "gradable": bool(graded) and graded >= set(required),
        "captures": [each["id"] for each in photographs],
        "findings": findings,
        "vcdr": next((each for each in ratios if each is not None), None),
    }
