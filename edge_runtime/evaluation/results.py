"""What a study needs of a record, and the reading of stored records."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from edge_runtime.evaluation.errors import StudyError
from edge_runtime.record import SCHEMA, Eye, Outcome, Record

MAX_RESULTS = 2_000_000
MAX_LINE = 2**20

Score = Annotated[float, Field(allow_inf_nan=False)]


@dataclass(frozen=True, slots=True)
class Opinion:
    gradable: bool
    score: Score | None
    threshold: Score
    positive: bool | None
    grade: Annotated[int, Field(ge=0, lt=100)] | None = None
    members: dict[str, Score] | None = None

    def __post_init__(self) -> None:
        if self.gradable and (self.score is None or self.positive is None):
            raise ValueError("a gradable finding needs a score and a decision")


@dataclass(frozen=True, slots=True)
class Screened:
    file: str
    outcome: Outcome
    findings: dict[str, Opinion] = field(default_factory=dict)
    reasons: tuple[str, ...] = ()
    patient: str | None = None
    eye: Eye | None = None
    camera: str | None = None
    bundle: str = "unknown"
    schema: Annotated[int, Field(le=SCHEMA)] = SCHEMA


_SCREENED = TypeAdapter(Screened)


def from_record(record: Record) -> Screened:
    return _SCREENED.validate_python(record)


def read_results(path: Path, bundle: str | None = None) -> list[Screened]:
    """The records that `screen --json` or `results --json` printed: those of `bundle`, or all if they share one."""
    try:
        results = list(_records(path))
    except UnicodeError as error:
        raise StudyError(f"{path} is not a text file of JSON lines") from error
    if not results:
        raise StudyError(f"{path} holds no results")
    bundles = sorted({each.bundle for each in results})
    if bundle is None and len(bundles) > 1:
        raise StudyError(f"{path} mixes the results of {', '.join(bundles)}; choose one bundle with --bundle")
    if bundle is not None and bundle not in bundles:
        raise StudyError(f"{path} has no results of {bundle}, only of {', '.join(bundles)}")
    return [each for each in results if bundle in (None, each.bundle)]


def _records(path: Path) -> Iterator[Screened]:
    with path.open("rb") as raw:
        lines = io.TextIOWrapper(raw, json.detect_encoding(raw.peek(4)))
        for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE), ""), 1):
            if number > MAX_RESULTS:
                raise StudyError(f"{path} has more than {MAX_RESULTS:,} lines")
            try:
                if not line.isspace():
                    yield _SCREENED.validate_json(line)
            except ValidationError as error:
                raise StudyError(f"{path}, line {number}: {_explain(error)}") from error


def _explain(error: ValidationError) -> str:
    faults = error.errors()
    if any(fault["loc"] == ("schema",) and fault["type"] == "less_than_equal" for fault in faults):
        return "this record comes from a newer fundus-edge; upgrade to read it"
    place = ".".join(map(str, faults[0]["loc"]))
    return f"expected one record a line, as `screen --json` prints them ({place or 'the line'}: {faults[0]['msg']})"
