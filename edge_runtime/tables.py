"""Turns the bytes of a CSV, TSV or xlsx file, as people save it, into a header and numbered rows of text."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # Excel's "CSV UTF-8", "Unicode text" and "CSV"

HeaderTest = Callable[[Sequence[str]], bool]


class TableError(ValueError):
    """A table that cannot be read, and why. The message quotes neither a cell nor the file's name."""


class TableTooLarge(TableError):
    """A table past one of its limits."""


class NoHeader(TableError):
    """No row looks like the header. The caller knows which columns to ask for."""


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 64 * 2**20
    unpacked_bytes: int = 400 * 2**20  # of an xlsx file, which is a zip archive
    rows: int = 500_000
    columns: int = 2_000
    cells: int = 20_000_000
    title_rows: int = 50  # above the header


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it, from 1
    cells: tuple[str, ...]  # trimmed, and as many as the header has


@dataclass(frozen=True)
class Table:
    header: tuple[str, ...]  # as written; compare with `column_key`
    rows: tuple[Row, ...]  # without empty rows and repeats of the header


def column_key(heading: str) -> str:
    """One spelling for `Patient ID`, `patient_id` and `PatientID`: `patientid`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def read_table_file(path: Path, is_header: HeaderTest, sheet: str | None = None, limits: Limits | None = None) -> Table:
    """`read_table`, without loading more of a file than the limit allows. Raises OSError too."""
    limits = limits or Limits()
    with path.open("rb") as file:
        return read_table(file.read(limits.file_bytes + 1), is_header, sheet, limits)


def read_table(data: bytes, is_header: HeaderTest, sheet: str | None = None, limits: Limits | None = None) -> Table:
    """The table under the first row whose column keys pass `is_header`. Raises TableError.

    The header also settles the separator, and the sheet of a workbook unless `sheet` names one.
    """
    limits = limits or Limits()
    if len(data) > limits.file_bytes:
        raise TableTooLarge(f"the file is larger than {limits.file_bytes:,} bytes")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError("this is an old .xls workbook, or has a password; save it as .xlsx or CSV without one")
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(data, is_header, sheet, limits)
    text = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False).best()
    if text is None:
        raise TableError("the file is not text in a known encoding; save it as CSV UTF-8 or .xlsx")
    return _read_text(str(text), is_header, limits)


def _read_text(text: str, is_header: HeaderTest, limits: Limits) -> Table:
    found = []
    for separator in SEPARATORS:
        # Not strict: a title may hold anything, and so may a line that is split at the wrong separator.
        with suppress(TableError):
            if header := _find_header(_text_rows(text[: 2**20], separator, strict=False), is_header, limits):
                found.append((header, separator))
    if not found:
        raise NoHeader(f"no header in the first {limits.title_rows} rows")
    header, separator = min(found, key=lambda each: (each[0].number, -len(each[0].cells)))
    return _body(header, _text_rows(text, separator, strict=True, skip=header.number), limits)


def _text_rows(text: str, separator: str, *, strict: bool, skip: int = 0) -> Iterator[Row]:
    lines, number = io.StringIO(text, newline=None), skip
    try:
        for _ in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), skip):
            pass
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
        for number, cells in enumerate(reader, skip + 1):
            yield Row(number, tuple(map(str.strip, cells)))
    except csv.Error as error:
        raise TableError(f"row {number + 1} cannot be read; check its quotation marks ({error})") from error


def _read_workbook(data: bytes, is_header: HeaderTest, sheet: str | None, limits: Limits) -> Table:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > limits.unpacked_bytes:
                raise TableTooLarge(f"the workbook unpacks to more than {limits.unpacked_bytes:,} bytes")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and drop-down lists, which are not read
            with closing(openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as workbook:
                found = {}
                for each in workbook.worksheets:
                    if each.title.casefold() == sheet.casefold() if sheet else each.sheet_state == "visible":
                        each.reset_dimensions()  # some programs state a wrong size, and rows would be lost
                        rows = _sheet_rows(each.iter_rows(values_only=True))
                        if header := _find_header(rows, is_header, limits):
                            found[each.title] = header, rows
                if len(found) > 1:
                    raise TableError(f"{len(found)} sheets hold such a table; choose one sheet, or save it alone")
                if not found:
                    where = "a sheet of that name" if sheet else "any sheet"
                    raise NoHeader(f"no header in the first {limits.title_rows} rows of {where}")
                return _body(*found.popitem()[1], limits)
    except TableError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML parsers raise
        raise TableError(f"the file is not a readable .xlsx workbook ({type(error).__name__})") from error


def _sheet_rows(rows: Iterable[Sequence[object]]) -> Iterator[Row]:
    return (Row(number, tuple(map(_cell_text, cells))) for number, cells in enumerate(rows, 1))


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value).strip()


def _find_header(rows: Iterator[Row], is_header: HeaderTest, limits: Limits) -> Row | None:
    for row in islice(rows, limits.title_rows + 1):
        if is_header([column_key(cell) for cell in row.cells[: limits.columns]]):
            return row
    return None


def _body(header: Row, rows: Iterator[Row], limits: Limits) -> Table:
    width = max((index for index, cell in enumerate(header.cells, 1) if cell), default=0)
    if width > limits.columns:
        raise TableTooLarge(f"the table has more than {limits.columns:,} columns")
    headings, most = header.cells[:width], min(limits.rows, limits.cells // max(width, 1))
    kept: list[Row] = []
    for number, cells in rows:
        if number - header.number > 2**20 + most:  # Excel may write all of its 2**20 rows, empty
            raise TableTooLarge(f"the table has more than {most:,} rows")
        if any(cells[len(header.cells) :]):
            raise TableError(
                f"row {number} has more cells than the header; give each column a heading, "
                "and put quotation marks around a cell that holds the separator"
            )
        cells = cells[:width] + ("",) * (width - len(cells))
        if any(cells) and cells != headings:
            kept.append(Row(number, cells))
        if len(kept) > most:
            raise TableTooLarge(f"the table has more than {most:,} rows")
    return Table(headings, tuple(kept))
