"""Stored results and visits as CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

from edge_runtime.ledger.records import StoredRecord, VisitRecord

_OF_A_CAPTURE = ("id", "received", "taken", "camera", "patient", "eye", "file", "outcome", "reasons", "visit")
_MORE = ("backlog", "corrected_by", "bundle")
_OF_A_VISIT = ("id", "revision", "opened", "closed", "patient", "cameras", "outcome", "reasons", "flags", "bundles")
# A formula; or digits that would lose a leading zero, lose their end, or turn into a date or a power of ten.
_NO_LONGER_TEXT = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n']|(0\d+|\d{12,}|\d+[-/.eE]\d+)\Z")


def write_captures(records: Iterable[StoredRecord], findings: Sequence[str], file: TextIO) -> None:
    parts = [(name, key) for name in findings for key in ("score", "positive", "grade")]
    rows = (
        [
            *(each.get(key) for key in (*_OF_A_CAPTURE, *_MORE)),
            (each["quality"] or {}).get("score"),
            (each["anatomy"] or {}).get("vcdr"),
            *(each["findings"][name].get(key) if name in each["findings"] else None for name, key in parts),
        ]
        for each in records
    )
    _write([*_OF_A_CAPTURE, *_MORE, "quality", "vcdr", *map("_".join, parts)], rows, file)


def write_visits(visits: Iterable[VisitRecord], file: TextIO) -> None:
    rows = (
        [*map(each.get, _OF_A_VISIT), *(eye.get(key) for eye in each["eyes"].values() for key in ("state", "vcdr"))]
        for each in visits
    )
    _write([*_OF_A_VISIT, "right", "right_vcdr", "left", "left_vcdr"], rows, file)


def _write(header: Sequence[str], rows: Iterable[Sequence[object]], file: TextIO) -> None:
    # Every cell is quoted, so that a spreadsheet that splits at semicolons cannot start a cell inside a name.
    table = csv.writer(file, quoting=csv.QUOTE_ALL)
    table.writerow(header)
    table.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = " ".join(value)
    if not isinstance(value, str):
        return int(value) if isinstance(value, bool) else value
    text = re.sub(r"(?<=[;\t\r\n])(?=[\s\"]*[=+\-@])", "'", value)
    return f"'{text}" if _NO_LONGER_TEXT.match(text) else text
