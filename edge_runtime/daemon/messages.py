"""What the daemon and its worker process say to each other."""

from dataclasses import dataclass

from edge_runtime.capture.errors import Reason
from edge_runtime.capture.identity import Identity
from edge_runtime.record import Record


class WorkerError(Exception):
    """The bundle, the engine or a camera's policy cannot be loaded, and why."""


@dataclass(frozen=True)
class Loaded:
    bundle: str
    engine: str
    precision: str
    reason: str


@dataclass(frozen=True)
class Reading:
    """A file once it is decoded, and before it is screened."""

    identity: Identity
    digest: str
    rejection: Reason | None
    companion: bool = False
    row: int | None = None  # of a table


@dataclass(frozen=True)
class Screened:
    record: Record
    required: list[str]


@dataclass(frozen=True)
class Colour:
    """How a camera's colour calibration stands."""

    summary: str
    warnings: tuple[str, ...]
