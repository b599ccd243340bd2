import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.screening.visits import judge_visit, tries_left
from tests.support.stored import FINDINGS, record


def judged(*records, required=FINDINGS):
    verdict = judge_visit(records, required)
    return verdict["outcome"], verdict["reasons"]


def test_two_gradable_negative_eyes_need_no_referral():
    assert judged(record("left"), record("right")) == ("no_referral", [])


def test_a_later_better_photograph_does_not_erase_a_finding():
    first = record("left", positive=["macula"], quality=0.5)
    verdict = judge_visit([first, record("left", quality=0.99), record("right")], FINDINGS)
    assert (verdict["outcome"], verdict["reasons"]) == ("refer", ["macula"])
    assert verdict["eyes"]["left"]["findings"]["macula"]["capture"] == first["id"]


def test_a_finding_refers_even_if_its_eye_is_unknown():
    assert judged(record("left"), record("right"), record(None, positive=["glaucoma"])) == ("refer", ["glaucoma"])


def test_a_finding_that_is_not_referable_does_not_refer():
    left = record("left", positive=["macula"])
    left["findings"]["macula"]["referable"] = False
    assert judged(left, record("right")) == ("no_referral", [])


def test_an_eye_that_stayed_ungradable_refers():
    assert judged(record("left"), record("right", ungradable=["macula"])) == ("refer", ["ungradable"])


def test_an_ungradable_photograph_of_an_unknown_eye_may_be_the_missing_one():
    assert judged(record("left"), record(None, ungradable=FINDINGS))[0] == "refer"
    assert judged(record("left"), record("right"), record(None, ungradable=FINDINGS))[0] == "no_referral"


def test_an_eye_never_photographed_leaves_it_incomplete():
    assert judged(record("left")) == judged() == ("incomplete", ["not_photographed"])


@pytest.mark.parametrize(
    ("outcome", "reasons", "expected"),
    [("failed", [], "incomplete"), ("rejected", ["damaged"], "incomplete"), ("rejected", ["not_a_fundus"], "refer")],
)
def test_an_eye_without_a_verdict_is_never_negative(outcome, reasons, expected):
    assert judged(record("left"), record("right", outcome=outcome, reasons=reasons, findings={}))[0] == expected


def test_a_disc_and_a_macula_photograph_together_complete_an_eye():
    disc, macula = record("left", ungradable=FINDINGS[1:]), record("left", ungradable=FINDINGS[:1])
    assert judged(disc, macula, record("right")) == ("no_referral", [])


def test_only_required_findings_have_to_be_gradable():
    eyes = [record(eye, ungradable=FINDINGS[1:]) for eye in ("left", "right")]
    assert judged(*eyes, required=["glaucoma"]) == ("no_referral", [])


def test_a_disputed_eye_cannot_complete_a_negative_visit_but_can_refer():
    assert judged(record("left"), record("right", eye_conflict=True)) == ("incomplete", ["eye_conflict"])
    assert judged(record("left"), record("right", eye_conflict=True, positive=["macula"]))[0] == "refer"


def test_the_best_photograph_gives_the_negative_evidence_and_the_ratio():
    best = record("left", quality=0.95, vcdr=0.3)
    eye = judge_visit([record("left", quality=0.6, vcdr=0.5), best], FINDINGS)["eyes"]["left"]
    assert (eye["findings"]["glaucoma"]["capture"], eye["vcdr"]) == (best["id"], 0.3)


@pytest.mark.parametrize(("right", "flags"), [(0.55, []), (0.56, ["vcdr_asymmetry"])])
def test_ratios_more_than_a_fifth_apart_are_flagged(right, flags):
    assert judge_visit([record("left", vcdr=0.35), record("right", vcdr=right)], FINDINGS)["flags"] == flags


def test_each_eye_has_three_tries():
    tries = [record("left", ungradable=FINDINGS) for _ in range(4)]
    assert [tries_left(tries[:count], record("left")) for count in range(5)] == [3, 2, 1, 0, 0]
    assert tries_left(tries, record("right")) == 3


some_findings = st.sets(st.sampled_from(FINDINGS))
photographs = st.builds(
    record, st.sampled_from(["left", "right", None]), some_findings, some_findings, eye_conflict=st.booleans()
)


@settings(derandomize=True, deadline=None)
@given(st.lists(photographs, max_size=5))
def test_no_referral_means_trusted_negative_evidence_for_everything_in_any_order(records):
    outcome = judged(*records)[0]
    any_positive = any(finding["positive"] for each in records for finding in each["findings"].values())
    trusted = [each for each in records if each["eye"] and not each["eye_conflict"]]
    covered = {(each["eye"], name) for each in trusted for name in FINDINGS if each["findings"][name]["gradable"]}
    assert (outcome == "no_referral") == (len(covered) == 6 and not any_positive)
    assert outcome == "refer" or not any_positive
    assert judged(*reversed(records)) == judged(*records)
