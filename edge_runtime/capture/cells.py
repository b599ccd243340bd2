"""Numbers and dates in the cells of an OCT export. The errors quote no cell, as it could be a birth date."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

_MISSING = re.compile(r"|[-/.?\u2013\u2014]+|n\.?/?a\.?|#n/a|nan|null|none|missing|(888|999)([.,]0*)?", re.IGNORECASE)
_NUMBER = re.compile(
    r"([-+]?(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d\d?)?)\s*(?:[u\u00b5\u03bc]m|/\s*10)?", re.IGNORECASE
)
_TIME = re.compile(r"[ T]\d\d?:\d\d.*")
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)")
_PLAIN_FORMS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_EXCEL_ZERO = date(1899, 12, 30)


class CellError(ValueError):
    """The end of a sentence that begins with the cell's column."""


def number(cell: str, low: float, high: float) -> float | None:
    if _MISSING.fullmatch(cell):
        return None
    if not (found := _NUMBER.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))):
        raise CellError("is not a number")
    value = float(found[1].replace(",", "."))
    if not low <= value <= high:
        raise CellError(f"is impossible: it must lie from {low:g} to {high:g}")
    return value


def is_day_first(column: Iterable[str]) -> bool | None:
    """What a column's dates show of their order, if they show it."""
    matches = (_NUMERIC_DATE.match(cell) for cell in column)
    orders = {
        int(each[3]) <= 12 for each in matches if each and (each[2] == "." or max(int(each[1]), int(each[3])) > 12)
    }
    return orders.pop() if len(orders) == 1 else None


def day(cell: str, day_first: bool | None) -> date | None:
    text = _TIME.sub("", cell)
    if _MISSING.fullmatch(text):
        return None
    if re.fullmatch(r"\d{5}(\.\d+)?", text):
        return _EXCEL_ZERO + timedelta(int(text[:5]))
    forms: tuple[str, ...] = _PLAIN_FORMS
    if found := _NUMERIC_DATE.fullmatch(text):
        if day_first is None and int(found[1]) != int(found[3]):
            raise CellError("could have the day or the month first; write dates as 2027-01-02")
        forms = (f"{'%d %m' if day_first else '%m %d'} {'%Y' if len(found[4]) == 4 else '%y'}",)
    for form in forms:
        with suppress(ValueError):
            return datetime.strptime(re.sub(r"[-/., ]+", " ", text), form).date()
    raise CellError("is not a date; write dates as 2027-01-02")
