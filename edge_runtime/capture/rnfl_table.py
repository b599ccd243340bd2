"""The scans in a table of nerve fibre layer thickness, as an OCT exports it or as someone typed it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date

from edge_runtime.capture import cells
from edge_runtime.capture.cells import CellError
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity, known_patient
from edge_runtime.capture.names import EYES
from edge_runtime.capture.scan import HOURS, QUADRANTS, ROUNDING, Scan, completed, mirrored, misfits, without_sides
from edge_runtime.record import Eye
from edge_runtime.tables import Limits, NoHeader, Row, TableError, TableTooLarge, column_key, read_table

LIMITS = Limits(file_bytes=16 * 2**20, unpacked_bytes=64 * 2**20, rows=5_000, columns=500)

_SECTORS = {
    **{name: rf"(rnfl)?(clock(hour)?|hour)0?{name[4:]}" for name in HOURS},
    **{name: rf"(rnfl|quadrant|rnflquadrant)({name[0]}|{name})|{name}(quadrant|rnfl)?" for name in QUADRANTS},
    "average": r"(rnfl)?(average|mean|avg)(rnfl)?thickness|rnfl(average|mean|avg)?|(average|mean|avg)rnfl|average",
    "without_nasal": r"rnfl4mean|withoutnasal",
}
_FACTORS = {  # the headings, and the least and the greatest value that an eye can have
    "age": (r"age(years)?", 0, 120),
    "refraction": (r"refraction|refractiveerror|sphericalequivalent", -40, 30),
    "disc_ratio": (r"discratio", 0.2, 5),
    "disc_orientation": (r"discorientation", -180, 360),
    "disc_area": (r"discarea", 0.2, 10),
    "fovea_distance": (r"foveadistance", 0, 8000),
    "fovea_angle": (r"foveaangle", -90, 90),
    "vessel_density": (r"vesseldensity", 0, 100),
}
_ROLES = {
    **{name: f"({heading})(um|\u03bcm)?" for name, heading in _SECTORS.items()},
    **{name: heading for name, (heading, _, _) in _FACTORS.items()},
    "patient": r"patient(id)?|subject(id)?|mrn",
    "eye": r"eye|laterality|side|rl",
    "signal_strength": r"signal(strength)?",
    "born": r"(patient)?(birthdate|dateofbirth|dob)",
    "date": r"(exam|scan|visit|study|acquisition)?date(time)?",
    "population": r"population|ethnicity",
}
_HEADING = re.compile(f"(?:{'|'.join(f'(?P<{role}>{heading})' for role, heading in _ROLES.items())})(?P<side>od|os)?")
_SUMMARIES = ("total", "totals", "grandtotal", "sum", "mean", "average", "median", "sd")
_THINNEST, _THICKEST = 10, 350  # micrometres; even a dead layer measures about 35


@dataclass(frozen=True)
class ScanRow:
    number: int  # as a spreadsheet shows it
    identity: Identity
    content: Scan | Rejected
    others: Mapping[str, str] = field(default_factory=dict)  # the row's other cells, by `column_key`


def read_scans(data: bytes, limits: Limits = LIMITS) -> list[ScanRow]:
    """One for each eye, and none for a table of something else. Raises Rejected for what concerns the whole of it."""
    if not data.strip(b"\0") or (data.endswith(bytes(4)) and not data.startswith(b"PK")):
        raise Rejected("damaged", "The table is empty, or part of it was never written.")
    try:
        table = read_table(data, _is_header, limits=limits)
    except NoHeader:
        return []
    except TableError as error:
        reason = "too_large" if isinstance(error, TableTooLarge) else "damaged"
        raise Rejected(reason, f"The table cannot be read: {error}.") from None  # type: ignore[arg-type]
    keys = list(map(column_key, table.header))
    roles = list(map(_role, keys))
    if twice := [role for role, side in roles if role and roles.count((role, side)) > 1]:
        raise Rejected("damaged", f"Two columns give {twice[0]}. Rename or remove one.")
    sides = sorted({side for role, side in roles if role in _SECTORS}, key=str)
    dates = (row.cells[at] for row in table.rows for at, (role, _) in enumerate(roles) if role in ("date", "born"))
    day_first, scans = cells.is_day_first(dates), []
    for row in table.rows:
        for side in sides:
            own = {
                role: row.cells[at] for wanted in (None, side) for at, (role, of) in enumerate(roles) if of == wanted
            }
            if _holds_a_scan(own, side) and column_key(row.cells[0]) not in _SUMMARIES:
                scans.append(_read_row(row, own, side, day_first, dict(zip(keys, row.cells, strict=True))))
    if not scans:
        raise Rejected("damaged", "The table has a header, but no scan.")
    return _oriented(scans)


def _is_header(keys: Sequence[str]) -> bool:
    """A lone `Average` heads too many other tables."""
    sectors = [key for key in keys if _role(key)[0] in _SECTORS]
    return len(sectors) > 2 or any(re.search("rnfl|thickness|quadrant|clock|without", key) for key in sectors)


def _holds_a_scan(own: Mapping[str, str], side: Eye | None) -> bool:
    """A row of units or a footnote has no number and no eye, and a row for both eyes may hold only one."""
    has_number = any(re.search(r"\d", own[role]) for role in own.keys() & _SECTORS.keys())
    return has_number or (side is None and own.get("eye", "").casefold() in EYES)


def _role(key: str) -> tuple[str, Eye | None]:
    if not (found := _HEADING.fullmatch(key)):
        return "", None
    return next(role for role in _ROLES if found[role]), EYES.get(found["side"] or "")


def _read_row(
    row: Row, own: Mapping[str, str], side: Eye | None, day_first: bool | None, others: Mapping[str, str]
) -> ScanRow:
    patient = re.sub(r"\A(\d+)\.0\Z", r"\1", own.get("patient", ""))  # as a data frame writes a whole number
    identity = Identity(known_patient(patient), side or EYES.get(own.get("eye", "").casefold()))
    values: dict[str, float] = {}
    ranges = {**dict.fromkeys(_SECTORS, (_THINNEST, _THICKEST)), "signal_strength": (0, 10)}
    role = "eye"
    try:
        if own.get("eye") and identity.eye is None:
            raise CellError("is none of OD, OS, R, L, right and left")
        role = "date"
        identity = replace(identity, taken=cells.day(own.get("date", ""), day_first))
        for role, (low, high) in (ranges | {name: each[1:] for name, each in _FACTORS.items()}).items():
            if (value := cells.number(own.get(role, ""), low, high)) is not None:
                values[role] = value
        role = "born"  # the order of its day and month changes an age by less than a year
        if "age" not in values and (born := cells.day(own.get("born", ""), day_first is not False)):
            values["age"] = ((identity.taken or date.today()).year - born.year) % 100
    except CellError as error:
        return ScanRow(row.number, identity, Rejected("damaged", f"Row {row.number}: {role} {error}."), others)
    scan = Scan(
        {name: value for name, value in values.items() if name in _SECTORS},
        {name: value for name, value in values.items() if name in _FACTORS},
        own.get("population", "").casefold() or None,
        values.get("signal_strength", math.nan) if "signal_strength" in own else None,
    )
    return ScanRow(row.number, identity, scan, others)


def _oriented(rows: Sequence[ScanRow]) -> list[ScanRow]:
    """Exports differ in whether they mirror a left eye's hours. The table's own quadrants tell."""
    lefts = [row.content.thickness for row in rows if row.identity.eye == "left" and isinstance(row.content, Scan)]
    evidence = sum(sum(misfits(each)) - sum(misfits(mirrored(each))) for each in lefts)

    def orient(row: ScanRow) -> ScanRow:
        if not isinstance(scan := row.content, Scan):
            return row
        thickness, eye = scan.thickness, row.identity.eye
        is_known = eye == "right" or (eye == "left" and abs(evidence) > ROUNDING)
        if eye == "left" and evidence > 0:
            thickness = mirrored(thickness)
        readings = [thickness] if is_known else [thickness, mirrored(thickness)]
        if all(max(misfits(each), default=0) > ROUNDING for each in readings):
            detail = f"Row {row.number}: the clock hours do not add up to the quadrants. Check the columns."
            return replace(row, content=Rejected("damaged", detail))
        if is_known or thickness.keys().isdisjoint(HOURS):
            return replace(row, content=replace(scan, thickness=completed(thickness)))
        return replace(row, content=replace(scan, thickness=without_sides(thickness), unoriented=True))

    return list(map(orient, rows))
