"""Reads a clinic's table of labels."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edge_runtime.evaluation.columns import FindingColumns, LabelColumn, file_keys, read_columns
from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.statistics import Floats
from edge_runtime.record import Eye
from edge_runtime.tables import NoHeader, Row, Table, TableError, read_table_file

BLANK = {"", "-", "--", "?", ".", "/", "na", "n/a", "#n/a", "nan", "null", "unknown", "missing", "\N{EM DASH}"}
NO_LABEL = BLANK | {"u", "ungradable", "ungradeable", "not gradable", "unassessable"}
NO_FILE = BLANK | {"total", "total:", "totals", "grand total", "sum"}
YES = {"yes", "y", "true", "t", "positive", "pos", "+", "present", "refer", "referable"}
NO = {"no", "n", "false", "f", "negative", "neg", "absent", "normal", "none", "non-referable", "not referable"}
# The international clinical scale of retinopathy.
GRADE_WORDS = {"no dr": 0, "mild": 1, "moderate": 2, "severe": 3, "proliferative": 4, "pdr": 4}
EYES: dict[str, Eye] = {
    **dict.fromkeys(("od", "r", "right", "re", "right eye"), "right"),
    **dict.fromkeys(("os", "l", "left", "le", "left eye"), "left"),
}


@dataclass(frozen=True)
class Scale:
    """A finding's grades."""

    grades: int = 5
    referable: int = 2


class LabelRow(NamedTuple):
    number: int
    file: str
    patient: str | None
    eye: Eye | None
    camera: str | None


@dataclass(frozen=True)
class FindingLabels:
    """A value for each row, and NaN where the cell gives none."""

    truth: Floats  # 1 or 0
    grades: Floats | None
    graders: dict[str, Floats]  # 1 or 0
    reading: str  # how the column was understood, for the report


@dataclass(frozen=True)
class Labels:
    rows: tuple[LabelRow, ...]
    findings: dict[str, FindingLabels]
    unused_columns: tuple[str, ...]

    def values(self) -> Floats:
        """Every label of each row."""
        columns = (one for each in self.findings.values() for one in (each.truth, each.grades, *each.graders.values()))
        return np.column_stack([column for column in columns if column is not None])


def read_labels(
    path: Path, findings: Mapping[str, Scale | None], chosen: Mapping[str, str] | None = None, sheet: str | None = None
) -> Labels:
    """`findings` are those that the bundle has. `chosen` gives the heading for a role where the user named one."""
    wanted = file_keys(chosen or {})
    try:
        table = read_table_file(path, lambda keys: not wanted.isdisjoint(keys) and sum(map(bool, keys)) > 1, sheet)
        if not table.rows:
            raise StudyError("the table has a header but no rows")
        columns = read_columns(table.header, findings, chosen or {})
        table = _without_footers(table, columns.identity["file"])
        labels = {name: _finding(table, each, name, findings[name]) for name, each in columns.findings.items()}
        return Labels(_rows(table, columns.identity), labels, columns.unused)
    except NoHeader as error:
        raise StudyError(
            f"{path}: {error}. It needs a column 'file' and one for each finding ({', '.join(findings)}); "
            "name others with --column file=HEADING"
        ) from error
    except (TableError, StudyError) as error:
        raise StudyError(f"{path}: {error}") from error


def _without_footers(table: Table, file: int) -> Table:
    """Rows of totals and notes name no photograph. They stay, to be listed, but their cells are not labels."""
    blank = ("",) * len(table.header)
    rows = (Row(row.number, blank) if row.cells[file].casefold() in NO_FILE else row for row in table.rows)
    return Table(table.header, tuple(rows))


def _word(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def _rows(table: Table, identity: Mapping[str, int]) -> tuple[LabelRow, ...]:
    def column(role: str) -> list[str | None]:
        cells = (row.cells[identity[role]] if role in identity else "" for row in table.rows)
        return [None if cell.casefold() in BLANK else cell for cell in cells]

    rows = []
    for row, file, patient, eye, camera in zip(
        table.rows, *map(column, ("file", "patient", "eye", "camera")), strict=True
    ):
        side = EYES.get(_word(eye).replace(".", "")) if eye else None
        if eye and not side:
            raise StudyError(f"row {row.number}: '{eye}' is not an eye; write OD or OS, R or L, or right or left")
        if patient and re.fullmatch(r"\d[.,]\d+E\+\d+", patient):
            raise StudyError(
                f"row {row.number}: a spreadsheet has rounded the patient to '{patient}'; format the column as text"
            )
        patient = patient and re.sub(r"^(\d+)\.0$", r"\1", patient)  # as a data frame with gaps writes numbers
        rows.append(LabelRow(row.number, file or "", patient, side, camera))
    return tuple(rows)


def _finding(table: Table, columns: FindingColumns, name: str, scale: Scale | None) -> FindingLabels:
    truth, grades = _column(table, columns.reference, name, scale)
    reading = f"column '{table.header[columns.reference.index]}', read as "
    reading += f"grades, referable from {scale.referable}" if scale and grades is not None else "yes or no"
    # Graders of a graded finding give grades too, even one who never went above 1.
    graders = {
        grader: _column(table, each, name, scale, grades_likely=grades is not None)[0]
        for grader, each in columns.graders.items()
    }
    if columns.grades and scale:
        grades = _column(table, columns.grades, name, scale)[1]
    return FindingLabels(truth, grades, graders, reading)


def _column(
    table: Table, column: LabelColumn, name: str, scale: Scale | None, *, grades_likely: bool = False
) -> tuple[Floats, Floats | None]:
    """Whether each row has the finding, and its grade if the column holds grades."""
    cells = [row.cells[column.index] for row in table.rows]

    def refuse(cell: str, why: str) -> StudyError:
        number = table.rows[cells.index(cell)].number
        return StudyError(f"row {number}, column '{table.header[column.index]}': '{cell}' {why}")

    words = {cell: _word(cell) for cell in dict.fromkeys(cells)}
    values: dict[str, int] = {}
    for cell, word in words.items():
        value = 1 if word in (*YES, name) else 0 if word in (*NO, f"no {name}") else _grade(word, scale)
        if value is not None:
            values[cell] = value
        elif word not in NO_LABEL:
            grading = f", a grade from 0 to {scale.grades - 1}" if scale else ""
            raise refuse(cell, f"is not a label; write yes or no, 1 or 0{grading}, or leave it empty")
    yes = next((cell for cell in values if words[cell] in (*YES, name)), None)
    grade = next((cell for cell in values if values[cell] > 1 or words[cell].startswith("mild")), None)
    if yes and grade:
        raise refuse(grade, f"is a grade, but the column also holds '{yes}'; use either grades or yes and no")
    if grades_likely and not (yes or grade or column.graded) and (one := next(filter(values.get, values), None)):
        raise refuse(one, "could be yes or grade 1; write yes and no, or put 'grade' after the finding in the heading")
    numbers = np.array([values.get(cell, np.nan) for cell in cells], np.float64)
    if scale and not yes and (grade or column.graded):
        return np.where(np.isnan(numbers), np.nan, numbers >= scale.referable), numbers
    return numbers, None


def _grade(word: str, scale: Scale | None) -> int | None:
    if number := re.fullmatch(r"(\d{1,2})(?:[.,]0+)?", word):
        return int(number[1]) if int(number[1]) < (scale.grades if scale else 2) else None
    return GRADE_WORDS.get(re.sub(r"(?<!^no) (npdr|dr)$", "", word)) if scale and scale.grades == 5 else None
