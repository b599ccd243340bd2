import io
import math
from datetime import date

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import read_captures
from edge_runtime.capture.rnfl_table import LIMITS, read_scans
from edge_runtime.capture.scan import Scan

HOURS = [110, 80, 60, 70, 100, 135, 140, 65, 50, 71, 130, 120]  # of a right eye
TURNED = [*HOURS[10::-1], HOURS[11]]
QUADRANTS = {"T": 62, "S": 120, "N": 70, "I": 125}
CLEAN = (
    "PatientID,Eye,Age,Date,Signal Strength,QUADRANT_S,QUADRANT_I,AVERAGETHICKNESS\n47,OD,61,2027-01-13,8,101.5,99,80\n"
)


def cirrus(eye, hours, quadrants=QUADRANTS):
    header = ["Eye", *(f"CLOCKHOUR_{hour}" for hour in range(1, 13)), *(f"QUADRANT_{name}" for name in quadrants)]
    return read_scans(f"{','.join(header)}\n{','.join(map(str, [eye, *hours, *quadrants.values()]))}".encode())[
        0
    ].content


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(CLEAN.splitlines()[0].split(","))
    book.active.append([47, "OD", 61, date(2027, 1, 13), 8, 101.5, 99, 80])
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(",", ";").replace("101.5", "101,5").replace("2027-01-13", "13.01.2027").encode("cp1252"),
        CLEAN.replace(",", "\t").replace("2027-01-13", "1/13/2027 10:15").replace("\n", "\r\n").encode("utf-16"),
        f"RNFL export\n\n{CLEAN.lower()},,,,,,,\n".replace("od", "right").replace(",8,", ",8/10,").encode("utf-8-sig"),
        CLEAN.replace("QUADRANT_S", "Superior (µm)")
        .replace("2027-01-13", "13 Jan 2027")
        .replace("99", "99 µm")
        .encode(),
        CLEAN.replace("Age", "DOB").replace(",61,", ",03/04/1966,").encode(),
        workbook(),
        (CLEAN.replace("\n47", "\n,,years,,,µm,µm,µm\n47.0") + "Mean,,61,,8,101.5,99,80\n").encode(),
    ],
    ids=["German", "American", "titled", "typed", "born", "xlsx", "summed"],
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(data):
    (clean,), (row,) = read_scans(CLEAN.encode()), read_scans(data)
    assert (row.identity, row.content) == (clean.identity, clean.content)
    assert clean.content == Scan({"superior": 101.5, "inferior": 99, "average": 80}, {"age": 61}, None, 8)
    assert (clean.identity.patient, clean.identity.eye, clean.identity.taken) == ("47", "right", date(2027, 1, 13))


def test_a_left_eye_is_mirrored_only_if_its_quadrants_say_so():
    assert cirrus("OS", TURNED) == cirrus("OS", HOURS) == cirrus("OD", HOURS)
    assert cirrus("OD", HOURS).thickness["hour7"] == 140


def test_hours_that_nothing_orients_give_only_what_holds_either_way():
    scan = cirrus("OS", TURNED, {})
    assert scan.unoriented and scan.thickness == {
        "hour6": 135,
        "hour12": 120,
        "superior": 120,
        "inferior": 125,
        "average": 94.25,
    }
    assert cirrus("OD", HOURS, {}).thickness["temporal"] == 62


def test_hours_that_contradict_their_quadrants_are_refused():
    assert "do not add up" in cirrus("OD", TURNED).detail
    assert "do not add up" in cirrus("OS", HOURS, QUADRANTS | {"S": 90}).detail


def test_one_row_can_hold_both_eyes():
    rows = read_scans(b"Subject,AVERAGETHICKNESS_OD,AVERAGETHICKNESS_OS,Signal_OS\n1,90,70,5\n2,,75,\n")
    assert [(each.identity.patient, each.identity.eye, each.content.thickness["average"]) for each in rows] == [
        ("1", "left", 70), ("1", "right", 90), ("2", "left", 75)
    ]  # fmt: skip
    assert rows[1].content.signal_strength is None and math.isnan(rows[2].content.signal_strength)


@pytest.mark.parametrize("cell", ["888", "999", "999.0", "/", "", "N/A"])
def test_a_code_for_missing_is_no_thickness(cell):
    assert read_scans(CLEAN.replace("101.5", cell).encode())[0].content.thickness == {"inferior": 99, "average": 80}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        *(("101.5", cell, "superior is impossible") for cell in ("0", "-5", "0.1015", "1015")),
        ("101.5", "thin", "superior is not a number"),
        (",8,", ",80,", "signal_strength is impossible"),
        ("OD", "OU", "eye is none of"),
        ("2027-01-13", "01/02/2027", "day or the month first"),
    ],
)
def test_an_impossible_or_ambiguous_value_rejects_its_row_and_names_the_cause(old, new, words):
    bad, good = read_scans((CLEAN.replace(old, new) + CLEAN.splitlines()[1]).encode())
    assert bad.content.detail.startswith("Row 2") and words in bad.content.detail
    assert isinstance(good.content, Scan)


def test_other_tables_hold_no_capture_and_unfinished_or_huge_ones_are_refused():
    assert read_captures(b"file,average\na.jpg,80\n", "labels.csv", 512) == []
    long = CLEAN + CLEAN.splitlines(True)[1] * LIMITS.rows
    for data, reason in ((CLEAN.encode()[:-3] + bytes(40), "damaged"), (b"", "damaged"), (long.encode(), "too_large")):
        assert [each.content.reason for each in read_captures(data, "a.csv", 512)] == [reason]


def test_two_patients_with_the_same_numbers_are_two_captures():
    captures = read_captures(b"patient,rnfl_mean\n1,80\n2,80\n,80\n,80\n1,80\n", "a.csv", 512)
    assert len({each.digest for each in captures}) == 4


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 12),
    st.text('0123456789,;./-e"\n\0 OSD', max_size=12) | st.text(max_size=4),
)
def test_any_edit_gives_possible_scans_or_a_refusal(place, length, text):
    for capture in read_captures((CLEAN[:place] + text + CLEAN[place + length :]).encode(), "a.csv", 512):
        assert isinstance(capture.content, Rejected) or all(
            10 <= each <= 350 for each in capture.content.thickness.values()
        )
