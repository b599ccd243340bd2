"""The status, as the daemon writes it and as `fundus-edge status` reads it. It names no patient and no file."""

import json
import time
from typing import Any, Literal, TypedDict

from edge_runtime.ledger.state import StateError, StateFolder

HEARTBEAT = 10.0  # seconds after which an unchanged status is written again
SILENT = 3 * HEARTBEAT


class CameraStatus(TypedDict):
    problem: str | None
    queue: int
    light: str
    calibration: str  # the profile's name, or how far learning has come
    outcomes: dict[str, int]
    last: dict[str, Any] | None  # the event of the latest capture in the chair


class SinkStatus(TypedDict):
    waiting: int
    set_aside: int
    problem: str | None


class Status(TypedDict):
    schema: int
    site: str
    device: str
    version: str
    state: Literal["starting", "ready", "working", "fault", "offline"]
    time: str
    bundle: str | None
    engine: str | None
    precision: str | None
    engine_reason: str | None
    update: dict[str, Any] | None  # how the latest pushed bundle stands: `bundles.activation.Progress`
    cameras: dict[str, CameraStatus]
    queue: int
    outbox: dict[str, SinkStatus]
    results: int
    open_visits: int
    held: list[str]  # the ids of the first hundred
    disk_free_mb: int | None
    page: str | None
    dicom_port: int | None
    faults: list[str]  # what stops captures from being screened
    warnings: list[str]


def write_status(state: StateFolder, status: Status) -> None:
    # The monotonic clock is the same in every process, and does not jump.
    state.write(state.status, json.dumps({"at": time.monotonic(), "status": status}).encode(), durable=False)


def read_status(state: StateFolder) -> Status:
    """The last status written, put right if its daemon is gone or frozen."""
    try:
        written = json.loads(state.status.read_bytes())
        status: Status = written["status"]
    except (FileNotFoundError, ValueError):
        raise StateError(f"There is no status in {state.root}. Give the --state that `fundus-edge run` uses.") from None
    if not state.is_claimed:
        status.update({"state": "offline", "faults": ["The daemon is not running, so nothing is screened."]})
    elif time.monotonic() - written["at"] > SILENT and status["state"] != "starting":
        status.update(
            {"state": "fault", "faults": ["The daemon has stopped reporting. Check the disk, and restart it."]}
        )
    return status
