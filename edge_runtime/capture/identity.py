"""Whose photograph it is."""

from dataclasses import dataclass
from datetime import date, datetime

from edge_runtime.record import Eye


@dataclass(frozen=True)
class Identity:
    """What the file's name or header states. Unknown stays unknown."""

    patient: str | None = None
    eye: Eye | None = None
    taken: datetime | date | None = None
