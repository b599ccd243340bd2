import io
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.tables import Limits, NoHeader, Row, TableError, TableTooLarge, column_key, read_table

CLEAN = "File,Site,Score\na.jpg,Süd,1\nb.jpg,Nord,0\n"
CELLS = [("a.jpg", "Süd", "1"), ("b.jpg", "Nord", "0")]
SHEET = [["File", "Site", "Score"], ["a.jpg", "Süd", 1.0], [" b.jpg ", "Nord", 0]]


def read(data, **options):
    return read_table(data, lambda keys: "file" in keys, **options)


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "semicolons": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "title": ('"Audit" of 2027, clinic; draft\n\n' + CLEAN).encode(),
    "padded": CLEAN.replace(",", " , ").replace("\n", ",,\n,,,,\n").encode(),
    "header again": CLEAN.replace("b.jpg", "File,Site,Score\nb.jpg").encode(),
    "xlsx": workbook(notes=[["Read me"]], data=[["Audit"], [], *SHEET, [None, ""]]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(name):
    table = read(SAVED[name])
    assert table.header == ("File", "Site", "Score")
    assert [row.cells for row in table.rows] == CELLS


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    assert read(b'Title\nfile,note\n\na,"two\nlines"\nb\n').rows == (Row(4, ("a", "two\nlines")), Row(5, ("b", "")))
    assert [row.number for row in read(SAVED["xlsx"]).rows] == [4, 5]


def test_headings_compare_without_case_or_punctuation():
    assert {column_key(each) for each in ("Patient ID", "patient_id", " PatientID.")} == {"patientid"}


def test_two_sheets_with_a_table_need_a_choice():
    data = workbook(first=SHEET, second=SHEET[:2])
    with pytest.raises(TableError, match="2 sheets"):
        read(data)
    assert len(read(data, sheet="Second").rows) == 1


def test_a_workbook_that_understates_its_size_loses_no_row():
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook(data=SHEET))) as old, zipfile.ZipFile(changed, "w") as new:
        assert b'ref="A1:C3"' in old.read("xl/worksheets/sheet2.xml")
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'ref="A1:C3"', b'ref="A1:B2"'))
    assert [row.cells for row in read(changed.getvalue()).rows] == CELLS


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (b"", NoHeader, "no header"),
        (b"a,b\n1,2\n", NoHeader, "no header"),
        (b"file,x\na,1\nb,1,5\n", TableError, "row 3 has more cells"),
        (b'file,x\na,"1\nb,2\n', TableError, "row 2 .* quotation marks"),
        (b"\xd0\xcf\x11\xe0....", TableError, "old .xls"),
        (SAVED["xlsx"][:900], TableError, "not a readable"),
    ],
    ids=["empty", "other table", "stray separator", "open quotation", "xls", "cut short"],
)
def test_a_bad_table_is_refused_with_its_cause(data, error, message):
    with pytest.raises(error, match=message):
        read(data)


@pytest.mark.parametrize(
    "limit", [{"file_bytes": 20}, {"rows": 1}, {"columns": 2}, {"cells": 5}, {"unpacked_bytes": 99}]
)
def test_each_limit_holds(limit):
    with pytest.raises(TableTooLarge):
        read(SAVED["xlsx"], limits=Limits(**limit))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.binary(max_size=40) | st.text(',;\t"\r\n\0 aé', max_size=40).map(str.encode))
def test_any_bytes_give_a_rectangle_or_a_table_error(tail):
    try:
        table = read(b"file,x\n" + tail)
    except TableError:
        return
    assert all(len(row.cells) == len(table.header) for row in table.rows)
