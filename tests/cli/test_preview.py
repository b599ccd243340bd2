import json
import os

import pytest
from typer.testing import CliRunner

from edge_runtime.cli.main import app
from tests.support.dicom import dicom, raw_data
from tests.support.pictures import jpeg


@pytest.fixture
def folder(tmp_path, retina):
    pixels = retina[::4, ::4].copy()
    files = {
        "S1/S1_Retina_OS_20270102_101530.jpg": jpeg(pixels),
        "S1/S1_Retina_OS_20270102_101530.dcm": dicom(pixels, PatientID="S1"),
        "S1/report.html": b"<html>",
        "1.2.3": raw_data(),
        "20270102_4712_L_001.dcm": dicom(pixels[::-1]),
        "20270102_4713_R_001.JPG": jpeg(pixels)[:2000],
        "[red]17-R\x1b.jpg": jpeg(pixels[:, ::-1]),
    }
    (tmp_path / "S1").mkdir()
    for age, (name, data) in enumerate(files.items()):
        (tmp_path / name).write_bytes(data)
        os.utime(tmp_path / name, (age, age))
    return tmp_path


def preview(*arguments):
    return CliRunner().invoke(app, ["preview", *map(str, arguments)])


def test_each_file_is_accounted_for(folder):
    rows = [json.loads(line) for line in preview(folder, "--json").stdout.splitlines()]
    assert [(row["treatment"], row["patient"]) for row in rows] == [
        ("screened", "S1"),
        ("duplicate", "S1"),
        ("ignored", None),
        ("ignored", "4711"),
        ("held", None),
        ("rejected", "4713"),
        ("screened", None),
    ]
    assert (rows[0]["patterns"], rows[0]["eye"], rows[0]["taken"]) == (["trial"], "left", "2027-01-02T10:15:30")


def test_the_table_shows_names_as_text_and_advises(folder):
    shown = preview(folder).stdout
    assert "[red]17-R?.jpg" in shown
    assert "1 would have no patient" in shown


def test_a_pattern_can_be_tried_on_the_newest(folder):
    result = preview(folder, "--pattern", "[red]{patient}-{eye}*", "--newest", 1, "--json")
    assert json.loads(result.stdout)["patient"] == "17"
    assert "newest 1 of 7" in result.stderr


def test_a_wrong_pattern_is_a_wrong_call(folder):
    result = preview(folder, "--pattern", "canon")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "canon-cr2" in result.stderr
