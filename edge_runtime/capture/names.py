"""What a file's name says: by a maker's preset, or by a site's own pattern."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import lru_cache
from typing import TypeVar

from edge_runtime.capture.identity import Identity, known_patient
from edge_runtime.record import Eye

PRESETS = {
    "topcon-nw400": "{date}_{patient}_{eye}_{number}",
    "topcon-pc": "{patient}_{date}_{time}_{mode}_{eye}_{number}",
    "topcon-pc-names": "{patient}_{text}_{text}_{date_dmy}_{time}_{mode}_{eye}_{number}",
    "canon-cr2": "{patient}_{datetime}_{eye}_*",
    "zeiss-clarus": "{text}_{text}_{patient}_{text}_{sex}_{mode}_{mode}_{datetime}_{eye}_*",
    "archive": "{text}_{text}_{text}_{date}_{time}_{text}_{eye}_{uid}",
    "dicom-uid": "{uid}",
    "trial": "{patient}_Retina_{eye}_{date}_{time}",
}
NO_PATTERN = "none"
MAX_NAME_LENGTH = 1024
MAX_WILDCARDS = 2  # each multiplies the time that a name can take to fail

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d)", r"(?P<day>\d\d)"
_DATE = rf"{_YEAR}[-.]?{_MONTH}[-.]?{_DAY}"
_TIME = r"(?P<hour>\d\d)[-.:]?(?P<minute>\d\d)(?:[-.:]?(?P<second>\d\d)(?:[-.]?\d{1,6})?)?"
_FIELDS = {
    "patient": r"(?P<patient>[^_/]+)",
    "eye": r"(?P<eye>OD|OS|right|left|RE|LE|R|L)",
    "date": _DATE,
    "date_dmy": rf"{_DAY}[-.]?{_MONTH}[-.]?{_YEAR}",
    "date_mdy": rf"{_MONTH}[-.]?{_DAY}[-.]?{_YEAR}",
    "time": _TIME,
    "datetime": rf"{_DATE}(?:[-_T ]?{_TIME})?\d*",
    "mode": r"([^_/]+)",
    "sex": r"(?:[MFOU]|male|female|other|unknown|)",
    "number": r"\d+",
    "uid": r"\d+(?:\.\d+)+",
    "text": r"[^_/]*",
}
EYES: dict[str, Eye] = {
    **dict.fromkeys(("od", "r", "re", "right"), "right"),
    **dict.fromkeys(("os", "l", "le", "left"), "left"),
}
_FIRST_DIGITAL_YEAR = 1990  # an earlier date is a birth date, or an identifier

# Those from bmp on cannot be screened, but a camera that is set to write them must not be ignored in silence.
_PICTURE_SUFFIX = re.compile(r"\.(jpe?g|jpe|jfif|png|tiff?|dcm|dicom|dic|ima|bmp|jp2|webp|heic)\Z", re.IGNORECASE)
_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|xlsx)\Z", re.IGNORECASE)
_OTHER_SUFFIX = re.compile(r"\.(?=[\d!]*[a-z])[a-z0-9!_~-]{1,12}\Z|~\Z", re.IGNORECASE)
_COPY_SUFFIX = re.compile(r"( - Copy| copy)?( \(\d+\))?\Z")
_BESIDE = re.compile(
    r"(\A|/)(\.(?!\.?/)|~|(\$RECYCLE\.BIN|System Volume Information|@eaDir|#recycle|__MACOSX)/)"
    r"|(\A|/)(DICOMDIR|LOCKFILE|VERSION|README|LICENSE)\Z|OCT ?Report[^/]*\Z",
    re.IGNORECASE,
)
_OTHER_MODE = re.compile(
    r"\b(FA|FAF|FAG|AF|ICGA?|IR|infra-?red|red[ -]?free|fluo\w*|autofluo\w*|external\w*|anterior\w*"
    r"|U?WF|(ultra-?)?wide[ -]?field)\b",
    re.IGNORECASE,
)
# In a name of no known form: whole tokens only, and a lone letter only after a number, since it may be an initial.
_LONE_EYE = re.compile(r"(?<=_)(?:OD|OS)(?![^_])|(?<![^_ -])(?i:right|left)(?![^_ -])|(?<=\d_)[RL](?![^_])")

_Value = TypeVar("_Value")


class PatternError(ValueError):
    """A name pattern that cannot be used. The message says how to mend it."""


@dataclass(frozen=True)
class Reading:
    identity: Identity
    patterns: tuple[str, ...] = ()  # those that fit; of several, only what they agree on is kept
    other_mode: bool = False  # the name says infrared, angiography, wide-field or the like


def is_capture_name(name: str) -> bool:
    """Whether a file could hold captures. `name` is its path below the camera's folder, or its name alone."""
    return is_picture_name(name) or (is_table_name(name) and not _BESIDE.search(name.replace("\\", "/")))


def is_table_name(name: str) -> bool:
    return bool(_TABLE_SUFFIX.search(name))


def is_picture_name(name: str) -> bool:
    name = name.replace("\\", "/")
    return not _BESIDE.search(name) and bool(_PICTURE_SUFFIX.search(name) or not _OTHER_SUFFIX.search(name))


def without_suffix(name: str) -> str:
    return (_TABLE_SUFFIX if is_table_name(name) else _PICTURE_SUFFIX).sub("", name.replace("\\", "/"))


def check_pattern(pattern: str) -> str:
    """Returns a preset's name, `none` or a site's own pattern as it is, or raises PatternError."""
    if pattern != NO_PATTERN:
        _compile(pattern)
    return pattern


def read_name(name: str, pattern: str | None = None) -> Reading:
    """With no `pattern`, every preset is tried."""
    if pattern == NO_PATTERN or len(name) > MAX_NAME_LENGTH:
        return Reading(Identity())
    stem = _COPY_SUFFIX.sub("", without_suffix(name), count=1)
    readings = [reading for each in ([pattern] if pattern else PRESETS) if (reading := _read(stem, each))]
    if not pattern:
        # This preset is loose enough to fit IMG_20270102_R_1, which names no patient.
        readings = [
            each
            for each in readings
            if each.patterns != ("canon-cr2",) or any(map(str.isdigit, each.identity.patient or "0"))
        ]
    if not readings:
        eyes = {EYES[token.lower()] for token in _LONE_EYE.findall(stem.rpartition("/")[2])}
        return Reading(Identity(eye=_agreed(eyes)))
    stated = [each.identity for each in readings]
    return Reading(
        Identity(
            _agreed({each.patient for each in stated}),
            _agreed({each.eye for each in stated}),
            _agreed({each.taken for each in stated}),
        ),
        tuple(each.patterns[0] for each in readings),
        any(each.other_mode for each in readings),
    )


def _agreed(values: Collection[_Value | None]) -> _Value | None:
    return next(iter(values)) if len(values) == 1 else None


def _read(stem: str, pattern: str) -> Reading | None:
    expression, depth = _compile(pattern)
    match = expression.fullmatch("/".join(stem.split("/")[-depth:]))
    if not match:
        return None
    parts = match.groupdict()
    taken: date | None = None
    if "year" in parts:
        try:
            taken = date(int(parts["year"]), int(parts["month"]), int(parts["day"]))
        except ValueError:
            return None
        if taken.year < _FIRST_DIGITAL_YEAR:
            return None
        if parts.get("hour"):
            with suppress(ValueError):  # the digits after a date may be a counter
                taken = datetime.combine(taken, time(*(int(parts[each] or 0) for each in ("hour", "minute", "second"))))  # type: ignore[arg-type]
    named = set(expression.groupindex.values())
    modes = " ".join(mode for index, mode in enumerate(match.groups(), 1) if index not in named)
    identity = Identity(known_patient(parts.get("patient")), EYES.get(parts.get("eye", "").casefold()), taken)
    return Reading(identity, (pattern,), bool(_OTHER_MODE.search(modes)))


@lru_cache(maxsize=64)
def _compile(pattern: str) -> tuple[re.Pattern[str], int]:
    """The pattern's expression, and how many levels of a path it covers."""
    template = without_suffix(PRESETS.get(pattern, pattern))
    if "{" not in template:
        raise PatternError(
            f"'{pattern}' is not a name pattern. Use {', '.join(PRESETS)}, {NO_PATTERN}, "
            "or your own, such as {patient}_{date}_{eye}_*"
        )
    if template.count("*") > MAX_WILDCARDS:
        raise PatternError(f"A name pattern may have {MAX_WILDCARDS} of *. Use {{text}} for a part between two _")
    if re.search(r"[}*]\{patient\}|\{patient\}[{*]", template):
        raise PatternError("{patient} needs a separator, such as _, between it and its neighbours")
    pieces = re.split(r"(\{[^{}]*\}|_\*\Z|\*)", template)
    try:
        return re.compile("".join(map(_translate, pieces)), re.IGNORECASE | re.ASCII), template.count("/") + 1
    except re.error:
        raise PatternError("A name pattern may give the patient, the eye, the date and the time once each") from None


def _translate(piece: str) -> str:
    if piece in ("*", "_*"):
        return "[^/]*" if piece == "*" else "(?:_[^/]*)?"
    if "{" not in piece and "}" not in piece:
        return re.escape(piece)
    if piece[0] + piece[-1] != "{}" or piece[1:-1] not in _FIELDS:
        fields = ", ".join(f"{{{each}}}" for each in _FIELDS)
        raise PatternError(f"'{piece}' is not a field of a name pattern. The fields are {fields}")
    return _FIELDS[piece[1:-1]]
