"""`fundus-edge evaluate`, from files to what it prints."""

import json
import re
from pathlib import Path

import cv2
import pytest
from typer.testing import CliRunner

from edge_runtime.bundles.archive import REFERENCE_BUNDLE
from edge_runtime.cli.main import app
from edge_runtime.settings.load import load_settings


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def record(file, score, finding="glaucoma", *, bundle="site-1", gradable=True, **more):
    positive = None if score is None else score >= 0.5
    opinion = {"gradable": gradable and score is not None, "score": score, "threshold": 0.5, "positive": positive}
    outcome = "retake" if not opinion["gradable"] else "refer" if positive else "no_referral"
    return {"schema": 1, "file": file, "outcome": outcome, "findings": {finding: opinion | more}, "bundle": bundle}


def write(name, lines, encoding="utf-8"):
    with Path(name).open("w", encoding=encoding) as file:
        file.writelines(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in lines)


def run(rows, records, *options):
    write("labels.csv", rows)
    if records is not None:
        write("results.jsonl", records)
        options = ("--results", "results.jsonl", *options)
    return CliRunner().invoke(app, ["evaluate", "labels.csv", *options], catch_exceptions=False)


def report(rows, records, *options):
    done = run(rows, records, "--json", *options)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def counted(counts, finding="glaucoma"):
    """A study with this TP, FN, FP and TN."""
    kinds = [(1, 0.9), (1, 0.1), (0, 0.9), (0, 0.1)]
    cases = [kind for kind, count in zip(kinds, counts, strict=True) for _ in range(count)]
    rows = [f"file,{finding}", *(f"{index}.jpg,{truth}" for index, (truth, _) in enumerate(cases))]
    return rows, [record(f"{index}.jpg", score, finding) for index, (_, score) in enumerate(cases)]


def rounded(estimate):
    return tuple(round(estimate[key], 3) for key in ("value", "low", "high"))


def confusion(section):
    return tuple(section["confusion"][key] for key in ("tp", "fn", "fp", "tn"))


@pytest.mark.parametrize(
    ("name", "counts", "sensitivity", "specificity", "floor"),
    [
        ("retinopathy", (307, 17, 57, 1204), (0.948, 0.918, 0.967), (0.955, 0.942, 0.965), 0.9),
        ("glaucoma", (328, 40, 9, 1208), (0.891, 0.855, 0.919), (0.993, 0.986, 0.996), 0.85),
        ("macula", (700, 77, 36, 772), (0.901, 0.878, 0.920), (0.955, 0.939, 0.968), 0.85),
    ],
)
def test_system_b_table_and_end_points(name, counts, sensitivity, specificity, floor):
    found = report(*counted(counts, name), "--require-pass")
    finding, (tp, fn, fp, tn) = found["findings"][name], counts
    assert confusion(finding) == counts
    assert (rounded(finding["sensitivity"]), rounded(finding["specificity"])) == (sensitivity, specificity)
    assert (finding["accuracy"]["value"], finding["precision"]["value"]) == ((tp + tn) / 1585, tp / (tp + fp))
    assert finding["f1"] == pytest.approx(2 / ((tp + fp) / tp + (tp + fn) / tp))
    assert found["passed"]
    assert finding["endpoints"]["specificity"]["floor"] == floor
    assert finding["endpoints"]["sensitivity"]["planned"] == {"expected": 0.9, "one_sided": 283, "two_sided": 363}


@pytest.mark.parametrize(("counts", "kappa"), [((307, 19, 18, 1241), 0.928), ((757, 11, 16, 801), 0.966)])
def test_system_b_kappas(counts, kappa):
    rows, records = counted(counts)
    answers = [
        f"{row},{row[-1]},{int(each['outcome'] == 'refer')}" for row, each in zip(rows[1:], records, strict=True)
    ]
    finding = report(["file,glaucoma,glaucoma: A,glaucoma: B", *answers], records)["findings"]["glaucoma"]
    assert round(finding["grader_pairs"][0]["kappa"]["value"], 3) == kappa
    assert round(finding["graders"]["B"]["kappa"]["value"], 3) == kappa
    assert finding["graders"]["B"]["kappa_with_bundle"]["value"] == 1
    assert confusion(finding["graders"]["B"]) == counts


def test_a_small_perfect_study_or_one_with_nobody_ill_does_not_pass():
    assert run(*counted((10, 0, 0, 99)), "--require-pass").exit_code == 1
    assert run(*counted((10, 0, 0, 99)), "--require-pass", "--min-sensitivity", "glaucoma=70%").exit_code == 0
    assert run(*counted((0, 0, 0, 99)), "--require-pass", "--html", "report.html").exit_code == 1


def test_eyes_patients_cameras_and_ungradable_photographs():
    photographs = [
        ("p1,OD,A,1", 0.2),
        ("p1,OD,A,1", 0.8),  # the eye's second photograph finds it
        ("P1,OS,a,0", 0.1),
        ("p2,R,B,0", None),
        ("p2,R,B,0", 0.1),  # the retake settles the eye
        ("p2,L,B,0", 0.3),
        ("p3,R,B,0", 0.1),
        ("p3,L,B,1", None),  # so p3 is never a negative
        (",,B,0", 0.7),
        (",,B,0", 0.1),  # unknown patients are not one patient
    ]
    rows = ["file,patient,eye,camera,glaucoma", *(f"{n}.jpg,{row}" for n, (row, _) in enumerate(photographs))]
    records = [record(f"{n}.jpg", score) for n, (_, score) in enumerate(photographs)]
    records[7] |= {"outcome": "failed", "findings": {}}
    found = report(rows, records)
    finding = found["findings"]["glaucoma"]
    sections = [finding, finding["by_eye"], finding["by_patient"]]
    assert [confusion(each) for each in sections] == [(1, 1, 1, 5), (1, 0, 0, 4), (1, 0, 0, 1)]
    referred = [confusion(each["ungradable_as_referral"]) for each in sections]
    assert referred == [(2, 1, 2, 5), (2, 0, 0, 4), (2, 0, 0, 1)]
    assert [each["retake_rate"]["value"] for each in sections] == [2 / 10, 1 / 6, 1 / 3]
    assert {name: confusion(each) for name, each in finding["by_camera"].items()} == {
        "A": (1, 1, 0, 1),
        "B": (0, 0, 1, 4),
    }
    assert (found["level"], found["patients"], found["rows"]["unknown_patient"]) == ("photograph", 3, 2)
    assert finding["errors"]["false_negatives"] == [{"row": 2, "file": "0.jpg", "score": 0.2}]
    assert report([rows[0], *rows[:0:-1]], records)["findings"]["glaucoma"]["auc"] == finding["auc"]
    assert report(rows[:-2], records)["level"] == "patient"


def test_scores_of_ungradable_photographs_stay_out_of_the_main_figures():
    records = [record("a", 0.9), record("b", 0.1), record("c", 0.05, gradable=False)]
    finding = report(["file,glaucoma", "a,1", "b,0", "c,1"], records)["findings"]["glaucoma"]
    assert (confusion(finding), finding["auc"]["value"]) == ((1, 0, 0, 1), 1)
    assert (confusion(finding["ignoring_quality"]), finding["ignoring_quality"]["auc"]["value"]) == ((1, 1, 0, 1), 0.5)
    assert confusion(finding["ungradable_as_referral"]) == (2, 0, 0, 1)


def test_grades_and_members():
    records = [
        record(f"{grade}", 0.3 * grade, "retinopathy", grade=grade, members={"good": grade / 4, "bad": 1 - grade / 4})
        for grade in range(4)
    ]
    rows = ["file,dr_grade", "0,1", "1,0", "2,2", "3,3"]
    finding = report(rows, records)["findings"]["retinopathy"]
    assert finding["grades"]["weighted_kappa"]["value"] == pytest.approx(1 - 0.5 / 2.5)
    assert [each["auc"]["value"] for each in finding["members"].values()] == [1, 0]
    assert confusion(finding["members"]["bad"]) == (1, 1, 2, 0)
    assert re.search(r"Weighted kappa +0.800.*good at 0.5.*Combined", run(rows, records).stdout, re.DOTALL)


def test_grades_of_an_unknown_bundle_on_another_scale_need_the_bundle():
    records = [record("a", 0.9, "retinopathy", grade=1)]
    assert "give its file with --bundle" in run(["file,dr_grade", "a,1"], records).stderr
    assert run(["file,dr", "a,1"], records).exit_code == 0


def test_every_row_is_matched_or_named_with_its_problem():
    files = ["x/A.JPG", "x/b.jpg", "p/R.jpg", "q/R.jpg", "train/1.jpg", "twice.jpg", "d.jpg", "e.jpg", "f.jpg"]
    records = [*(record(file, 0.9) for file in files), record("twice.jpg", 0.1), record("d.jpg", 0.9)]
    rows = {
        "a.jpg,1": None,
        "b,1": None,
        "C:\\export\\p\\R.jpg,1": None,
        "R.jpg,1": "ambiguous",
        "test/1.jpg,1": "other_folder",
        "twice.jpg,1": "ambiguous",
        "d.jpg,1": None,
        "d.jpg,yes": "duplicate_row",
        "e.jpg,1": "conflicting_rows",
        "e.jpg,0": "conflicting_rows",
        "f.jpg,": "no_label",
        "gone.jpg,0": "not_found",
        ",1": "no_file_name",
    }
    found = report(["file,glaucoma", *rows], records)["rows"]
    expected = {number: problem for number, problem in enumerate(rows.values(), 2) if problem}
    assert {each["row"]: each["problem"] for each in found["unmatched"]} == expected
    assert (found["total"], found["matched"]) == (13, 4)
    assert "q/R.jpg" in found["results_without_row"]
    assert "row 13 gone.jpg" in run(["file,glaucoma", *rows], records).stdout
    assert report(["file,glaucoma", *rows], records, "--ignore-folders")["rows"]["matched"] == 5


def test_one_result_is_not_shared_by_the_rows_of_two_folders():
    found = report(["file,glaucoma", "p/R.jpg,1", "q/R.jpg,1", "a,0"], [record("R.jpg", 0.9), record("a", 0.1)])
    assert [each["problem"] for each in found["rows"]["unmatched"]] == ["conflicting_rows"] * 2


def test_a_suggested_threshold_pastes_into_the_settings_and_gives_the_wanted_rate(folder):
    rows = ["file,glaucoma", *(f"{n},{int(n % 3 == 0 or n > 30)}" for n in range(1, 41))]
    records = [record(str(n), n / 41) for n in range(1, 41)]
    lines = re.findall(r"^thresholds\..*", run(rows, records, "--want-sensitivity", "0.9").stdout, re.MULTILINE)
    write("settings.toml", ["[cameras.room-1]", 'folder = "camera"', *lines])
    threshold = load_settings(folder / "settings.toml").cameras["room-1"].thresholds["glaucoma"]
    finding = report(rows, records, "--threshold", f"glaucoma={threshold}")["findings"]["glaucoma"]
    assert (finding["threshold"], confusion(finding)) == (threshold, (18, 2, 14, 6))


def test_two_bundles_are_compared_on_the_photographs_that_both_grade():
    rows, records = counted((30, 0, 0, 30))
    others = [record(each["file"], n % 7 / 7 if n else None, bundle="other-2") for n, each in enumerate(records)]
    write("other.jsonl", others[:-1], "utf-16")  # as PowerShell redirects
    found = report(rows, records, "--compare", "other.jsonl")
    test = found["findings"]["glaucoma"]["comparison"]
    assert (found["other_bundle"], found["rows"]["missing_from_other"], test["count"]) == ("other-2", 1, 58)
    assert test["difference"]["value"] == pytest.approx(1 - test["other_auc"])
    assert test["p"] < 0.001


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([record("a", 0.9), '{"file": "b'], [], "line 2"),
        ([record("a", float("nan"))], [], "findings.glaucoma.score"),
        ([record("a", 0.9, positive=None)], [], "needs a score and a decision"),
        ([record("a", 0.9) | {"schema": 2}], [], "newer fundus-edge"),
        ([record("a", 0.9), record("b", 0.9, bundle="site-2")], [], "mixes the results of site-1, site-2"),
        ([], [], "holds no results"),
        ([record("z", 0.9)], [], "none of the 1 rows"),
        (None, [], "none of the 1 rows"),
        ([record("a", 0.9)], ["--html", "labels.csv"], "would be overwritten"),
        ([record("a", 0.9)], ["--html", "nowhere/report.html"], "not a folder"),
        ([record("a", 0.9)], ["--want-sensitivity", "95"], "not a rate"),
        ([record("a", 0.9)], ["--min-specificity", "glaucome=0.9"], "no labels for 'glaucome'"),
        ([record("a", 0.9)], ["--level", "patient"], "no photograph has a known patient"),
    ],
)
def test_a_wrong_call_names_its_cause(records, options, message):
    done = run(["file,glaucoma", "a,1"], records, *options)
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr


def test_the_tables_text_stays_text_in_the_terminal_and_on_the_page(folder):
    text = "<b onload=x>[/red]\x1b[2J"
    rows = [f"file,camera,glaucoma,glaucoma: {text}", f"{text},{text},1,1", "b,B,0,0", f"gone{text},B,0,0"]
    done = run(rows, [record(text, 0.1), record("b", 0.2)], "--html", "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "[/red]" in done.stdout
    assert "\x1b[2J" not in done.stdout
    assert "&lt;b onload" in page
    assert "<b onload" not in page
    assert "<polyline" in page
    assert 'class="grader"' in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert (folder / "report.html").stat().st_mode & 0o077 == 0


def test_screening_and_its_saved_results_give_the_same_study(folder, retina, retina_jpeg):
    (folder / "photographs").mkdir()
    (folder / "photographs/healthy.jpg").write_bytes(retina_jpeg)
    cv2.imwrite("photographs/blurred.png", cv2.blur(retina[..., ::-1], (91, 91)))
    (folder / "photographs/cut.jpg").write_bytes(retina_jpeg[:9000])
    rows = ["file,glaucoma", "HEALTHY,1", "photographs\\blurred.png,0", "cut.jpg,1", "gone.jpg,0"]
    options = ["--threshold", "glaucoma=0.999999", "--html", "report.html"]
    screened = report(rows, None, *options, "--save-results", "saved.jsonl")
    finding = screened["findings"]["glaucoma"]
    assert (confusion(finding), confusion(finding["ungradable_as_referral"])) == ((0, 1, 0, 0), (1, 1, 1, 0))
    assert (folder / "report.html").read_text(encoding="utf-8").count("data:image/jpeg") == 1
    assert report(rows, None, *options, "--results", "saved.jsonl") == screened
    assert (folder / "report.html").read_text(encoding="utf-8").count("data:image/jpeg") == 1
    compared = report(rows, None, "--results", "saved.jsonl", "--compare", str(REFERENCE_BUNDLE))
    assert compared["findings"]["glaucoma"]["comparison"]["count"] == 1
