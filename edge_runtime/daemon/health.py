"""Gathers the status from the daemon's parts."""

import shutil
from collections.abc import Callable
from typing import TYPE_CHECKING

from edge_runtime import __version__
from edge_runtime.daemon.clerk import DISK_RESERVE
from edge_runtime.daemon.desk import Desk
from edge_runtime.daemon.status import CameraStatus, SinkStatus, Status
from edge_runtime.ledger.records import EARLIEST, timestamp
from edge_runtime.record import SCHEMA
from edge_runtime.settings.model import Settings

if TYPE_CHECKING:
    from edge_runtime.daemon.service import Daemon

JUMP = 30.0  # seconds
JUMP_SHOWN = 3600.0


class ClockWatch:
    """Notices when the wall clock is set."""

    def __init__(self, clock: Callable[[], float], monotonic: Callable[[], float]) -> None:
        self._clock, self._monotonic = clock, monotonic
        self._offset = clock() - monotonic()
        self._jumped: float | None = None

    def jump(self) -> float:
        """How far the clock has jumped since the last call, or 0."""
        before, self._offset = self._offset, self._clock() - self._monotonic()
        if abs(self._offset - before) < JUMP:
            return 0
        self._jumped = self._monotonic()
        return self._offset - before

    @property
    def warning(self) -> str | None:
        if self._clock() < EARLIEST:
            return "The clock is not set, so the times of results are wrong. Turn on time synchronisation."
        if self._jumped is not None and self._monotonic() - self._jumped < JUMP_SHOWN:
            return "The clock has jumped in the last hour. A visit that was open then needs its trigger again."
        return None


def blank_status(settings: Settings, now: float) -> Status:
    return {
        "schema": SCHEMA,
        "site": settings.site,
        "device": settings.device,
        "version": __version__,
        "state": "starting",
        "time": timestamp(now),
        "bundle": None,
        "engine": None,
        "precision": None,
        "engine_reason": None,
        "update": None,
        "cameras": {},
        "queue": 0,
        "outbox": {},
        "results": 0,
        "open_visits": 0,
        "held": [],
        "disk_free_mb": None,
        "page": None,
        "dicom_port": None,
        "faults": [],
        "warnings": [],
    }


def device_faults(daemon: "Daemon", desk: Desk) -> list[str]:
    """What stops every camera."""
    if desk.problem and any(each.waiting.depth for room in daemon.rooms.values() for each in room.sources):
        return [desk.problem]
    return [each.problem for each in daemon.vital_loops if each.problem]


def gather_status(daemon: "Daemon", desk: Desk) -> Status:
    ledger, status = daemon.ledger, blank_status(daemon.settings, daemon.clock())
    if loaded := desk.worker.loaded:
        status.update({"bundle": loaded.bundle, "engine": loaded.engine})
        status.update({"precision": loaded.precision, "engine_reason": loaded.reason})
    if progress := daemon.updater.progress:
        status["update"] = progress.model_dump()
    totals = ledger.captures.totals()
    cameras = {name: _camera(daemon, desk, name, totals) for name in daemon.rooms}
    faults = [f"{name}: {each['problem']}" for name, each in cameras.items() if each["problem"]]
    faults += device_faults(daemon, desk)
    queue = sum(each["queue"] for each in cameras.values())
    is_watching = all(each.is_watching or each.problem for room in daemon.rooms.values() for each in room.sources)
    status.update(
        {
            "state": "fault" if faults else "starting" if not is_watching else "working" if queue else "ready",
            "cameras": cameras,
            "queue": queue,
            "outbox": _outbox(daemon),
            "results": sum(count for _, _, count in totals),
            "open_visits": ledger.visits.open_count(),
            "held": ledger.captures.held(100),
            "disk_free_mb": shutil.disk_usage(ledger.state.root).free // (100 << 20) * 100,
            "page": daemon.page.address if daemon.page else None,
            "dicom_port": daemon.receiver.port if daemon.receiver else None,
            "faults": faults,
        }
    )
    status["warnings"] = [each for each in _warnings(daemon, desk, status) if each]
    return status


def _camera(daemon: "Daemon", desk: Desk, name: str, totals: list[tuple[str, str, int]]) -> CameraStatus:
    room = daemon.rooms[name]
    return {
        "problem": room.problem,
        "queue": sum(each.waiting.depth for each in room.sources),
        "light": room.indicator.state.value,
        "calibration": desk.colours[name].summary,
        "outcomes": {outcome: count for camera, outcome, count in totals if camera == name},
        "last": dict(room.last) if room.last else None,
    }


def _outbox(daemon: "Daemon") -> dict[str, SinkStatus]:
    problems = {each.name: each.problem for each in daemon.couriers}
    if daemon.mqtt:
        problems["mqtt"] = daemon.mqtt.problem or problems["mqtt"]
    gone = "It has left the settings. Its messages wait for its return."
    return {
        name: {"waiting": depth.waiting, "set_aside": depth.set_aside, "problem": problems.get(name, gone)}
        for name, depth in daemon.ledger.outbox.depths().items()
    }


def _warnings(daemon: "Daemon", desk: Desk, status: Status) -> list[str | None]:
    warnings = [daemon.clock_watch.warning, daemon.updater.offers.problem, *daemon.notices]
    if (update := status["update"]) and update["stage"] in ("refused", "rolled_back"):
        warnings.append(
            f"{update['bundle'] or 'An update'} was {update['stage'].replace('_', ' ')}. {update['detail']}"
        )
    warnings += [each.problem for each in daemon.loops if each not in daemon.vital_loops]
    if status["held"]:
        warnings.append(f"{len(status['held'])} capture(s) are held. Give each its patient with `fundus-edge assign`.")
    for name, sink in status["outbox"].items():
        warnings.append(sink["problem"] and f"{name}: {sink['problem']}")
        if sink["set_aside"]:
            warnings.append(f"{name}: {sink['set_aside']} message(s) are set aside; see `fundus-edge outbox`.")
    for name, room in daemon.rooms.items():
        if room.last and room.last["gradability"] == "fault":
            warnings.append(f"{name}: The last capture could not be screened. Run `fundus-edge doctor`.")
        warnings += [f"{name}: {each}" for each in (*room.indicator.problems.values(), *desk.colours[name].warnings)]
    if (status["disk_free_mb"] or 0) << 20 <= DISK_RESERVE:
        warnings.append("The disk is nearly full, so copies of photographs are no longer kept. Set [retention].")
    if daemon.ledger.state.damaged.exists():
        warnings.append(
            "A damaged ledger was kept aside, under `damaged` in the state folder. Recover it, then move it."
        )
    return warnings
