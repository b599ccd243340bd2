"""What the daemon adds to a capture's record, and the record of a visit. docs/daemon.md describes each key."""

from datetime import datetime, timezone
from typing import Literal, TypedDict

from edge_runtime.record import Record
from edge_runtime.screening.visits import Verdict

EARLIEST = datetime(2026, 1, 1, tzinfo=timezone.utc).timestamp()  # no release is older, so no clock that is set

ClosedBy = Literal["trigger", "next_patient", "deadline"]


class Hold(TypedDict):
    """The patients that a held capture might belong to."""

    file: str | None  # None if the file's name and its header disagree
    trigger: str | None


class StoredRecord(Record):
    """A change to a stored result is a new record that `corrects` the old one, so an id always means one content."""

    received: str
    backlog: bool
    required: list[str]
    visit: str | None
    held: Hold | None
    corrects: str | None
    corrected_by: str | None


class VisitRecord(Verdict):
    schema: int
    id: str
    revision: int  # 0 while the visit is open. A late capture or a correction makes a higher one, which replaces it.
    patient: str
    cameras: list[str]
    bundles: list[str]
    captures: list[str]
    day: str | None  # on which its photographs say that they were taken
    opened: str
    closed: str | None
    closed_by: ClosedBy | None
    backlog: bool


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")


def local_time(stamp: str, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(stamp).astimezone().strftime(form)
