import json

import pytest

from edge_runtime.capture.reader import read_captures
from edge_runtime.pipeline import Camera
from edge_runtime.screening.visits import judge_visit
from tests.support.daemon import RunningDaemon, cli, photograph, topcon_name
from tests.support.stored import FINDINGS, record

HEADER = "patient,eye,age,signal strength,quadrant_s,quadrant_i,averagethickness\n"


@pytest.fixture
def screened(pipeline):
    return lambda row: pipeline.process(read_captures((HEADER + row).encode(), "a.csv", 512)[0], Camera()).record


@pytest.mark.parametrize(
    ("row", "outcome", "reasons"),
    [
        ("1,OD,50,6,118,123,93", "no_referral", []),
        ("1,OD,50,9,118,92,93", "refer", []),
        ("1,OD,85,9,118,92,93", "no_referral", []),
        ("1,OD,50,5,60,60,50", "retake", ["weak_signal"]),
        ("1,OD,50,888,118,123,93", "retake", ["weak_signal"]),
        ("1,OD,50,9,118,999,93", "retake", ["missing_values"]),
        ("1,OD,50,9,60,999,93", "refer", ["missing_values"]),
        ("1,OD,50,9,888,888,888", "retake", ["missing_values"]),
        ("1,OD,50,9,118,700,93", "rejected", ["damaged"]),
    ],
)
def test_the_reference_rule(screened, row, outcome, reasons):
    found = screened(row)
    assert (found["outcome"], found["reasons"]) == (outcome, reasons)


def test_the_score_is_the_share_of_healthy_eyes_that_are_thicker(screened):
    finding = screened(f"1,OS,60,9,{117.52 - 3.4 - 1.96 * 15.53},123,93")["findings"]["rnfl"]
    assert finding["score"] == pytest.approx(0.975, abs=1e-4) and "norms" in finding["method"]


def test_a_scan_can_refer_a_visit_but_neither_clear_nor_spoil_its_photographs(screened):
    well, thin, weak = (screened(f"1,OD,50,{values}") for values in ("9,118,123,93", "9,60,60,50", "2,118,123,93"))
    photographs, left = [record("left"), record("right")], well | {"eye": "left"}
    assert judge_visit([*photographs, thin], FINDINGS)["reasons"] == ["rnfl"]
    assert judge_visit([*photographs, weak], FINDINGS)["outcome"] == "no_referral"
    assert judge_visit([well, left], FINDINGS)["reasons"] == ["not_photographed"]
    assert judge_visit([well, left], ["rnfl"])["outcome"] == "no_referral"
    assert judge_visit([weak, left], ["rnfl"])["reasons"] == ["ungradable"]
    assert judge_visit(photographs, [*FINDINGS, "rnfl"])["outcome"] == "incomplete"


def test_screen_gives_a_line_for_each_eye_and_passes_over_a_folders_other_tables(tmp_path):
    (tmp_path / "scans.CSV").write_text(f"{HEADER}1,OD,50,9,118,123,93\n1,OS,50,9,60,60,50\n")
    (tmp_path / "labels.csv").write_text("file,glaucoma\n")
    done = cli("screen", tmp_path, "--json")
    assert [(each["row"], each["outcome"]) for each in map(json.loads, done.stdout.splitlines())] == [
        (2, "no_referral"),
        (3, "refer"),
    ]
    assert done.returncode == 0 and cli("screen", tmp_path / "labels.csv").returncode == 1


def test_a_table_in_the_watched_folder_joins_the_visit_and_may_grow(tmp_path):
    with RunningDaemon(tmp_path, light_seconds=600) as daemon:
        (daemon.camera / "labels.csv").write_text("file,glaucoma\n")
        visit = daemon.capture(topcon_name("4711"), photograph(1))["visit"]
        table = f"{HEADER}4711,OD,50,3,118,123,93\n4711,OS,50,9,60,60,50\n"
        (daemon.camera / "scans.csv").write_text(table)
        assert {each["visit"] for each in daemon.results(3)} == {visit}
        status = daemon.until(lambda status: status["results"] == 3 and not status["queue"])
        assert status["cameras"]["room"]["light"] == "retake"
        (daemon.camera / "scans.csv").write_text(f"{table}4712,OD,50,9,118,123,93\n")
        assert [each["patient"] for each in daemon.results(4)] == ["4711"] * 3 + ["4712"]
        closed = daemon.ledger.visits.of_patient("4711")[0]
        assert (closed["outcome"], closed["eyes"]["left"]["findings"]["rnfl"]["thickness"]) == ("refer", 50)
        assert cli("report", visit, "--state", daemon.state.root, "--output", tmp_path / "r.html").returncode == 0
