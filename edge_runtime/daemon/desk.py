"""Takes each file through the worker to the ledger, one at a time, and only then tells anyone."""

import hashlib
import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime
from typing import Protocol

from edge_runtime.capture.names import NO_PATTERN, read_name
from edge_runtime.daemon.filing import MAY_BE_UNFINISHED, Filing, file_capture, is_worth_redoing, same_capture
from edge_runtime.daemon.logs import describe
from edge_runtime.daemon.messages import Colour, Reading, Screened
from edge_runtime.daemon.process import Worker, WorkerLost
from edge_runtime.ledger.captures import Entry
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.records import StoredRecord, timestamp
from edge_runtime.sources.folder import Arrival

log = logging.getLogger(__name__)

TRIES = 2
DISK_RESERVE = 500 * 2**20  # below this, copies of photographs make way for the ledger
CAMERA_CLOCK_ERROR = 300  # seconds


class Audience(Protocol):
    def unfinished(self, arrival: Arrival) -> None: ...

    def begun(self, arrival: Arrival) -> None: ...

    def stored(self, arrival: Arrival, record: StoredRecord, *, is_capture: bool) -> None:
        """`is_capture` is False for a correction, and for a file that only comes along with a capture."""


class Desk:
    def __init__(self, ledger: Ledger, worker: Worker, audience: Audience, clock: Callable[[], float]) -> None:
        self._ledger, self.worker, self._audience, self._clock = ledger, worker, audience, clock
        self.colours: dict[str, Colour] = worker.colours()
        self.problem: str | None = None
        self.busy_since: float | None = None  # by the monotonic clock
        self._free = threading.Condition()
        self._urgent = 0
        self._copier = ThreadPoolExecutor(1, "originals")

    def handle(self, arrival: Arrival) -> bool:
        """False if the file seems unfinished. If this raises, nothing is recorded and the file can come again."""
        handled = (arrival.data != b"" or arrival.final) and self._take_turn(arrival)
        if not handled:
            self._audience.unfinished(arrival)
        return handled

    def _take_turn(self, arrival: Arrival) -> bool:
        with self._turn(urgent=not arrival.backlog):
            try:
                handled = self._handle(arrival)
            except Exception as error:
                self.problem = f"Captures wait, since screening or storing fails with {describe(error)}."
                raise
            self.problem = None
            return handled

    def swap(self, worker: Worker) -> Worker:
        """Puts a started worker in place between two photographs. Returns the old one, still running."""
        with self._turn(urgent=True):
            self.colours = worker.colours()
            old, self.worker = self.worker, worker
        return old

    def revive(self) -> float:
        """Replaces a worker that has died between photographs, before the next patient has to wait for it."""
        if not self.worker.is_alive:
            with self._turn(urgent=True):
                self._running()
        return 1

    @contextmanager
    def _turn(self, *, urgent: bool) -> Iterator[None]:
        with self._free:
            self._urgent += urgent
            self._free.wait_for(lambda: self.busy_since is None and (urgent or not self._urgent))
            self._urgent -= urgent
            self.busy_since = time.monotonic()
        try:
            yield
        finally:
            with self._free:
                self.busy_since = None
                self._free.notify_all()

    def _running(self) -> Worker:
        if not self.worker.is_alive:
            self.worker.start()
        return self.worker

    def _handle(self, arrival: Arrival) -> bool:
        file = arrival.path if arrival.data is None else arrival.data
        reading, fate = None, ""
        for _ in range(TRIES):
            worker = self._running()
            try:
                reading = worker.read(file, arrival.name, self._pattern(arrival))
                if reading.rejection in MAY_BE_UNFINISHED and not arrival.final:
                    return False
                self._settle(arrival, reading, lambda patient: self.worker.screen(arrival.camera, patient))
            except WorkerLost as error:
                fate = str(error)
                log.error("camera %s: the worker %s", arrival.camera, fate)
            else:
                with suppress(WorkerLost):  # the result is safe, and `revive` does the rest
                    self.colours = worker.colours()
                return True
        self._give_up(arrival, reading, f"The {'engine' if reading else 'decoder'} {fate} on each of {TRIES} tries.")
        return True

    def _pattern(self, arrival: Arrival) -> str | None:
        """What came by DICOM has a name of our own making, which says nothing."""
        return NO_PATTERN if arrival.only_copy else self.worker.settings.cameras[arrival.camera].pattern

    def _give_up(self, arrival: Arrival, reading: Reading | None, detail: str) -> None:
        if reading is None:
            identity = read_name(arrival.name, self._pattern(arrival)).identity
            reading = Reading(identity, hashlib.sha256(arrival.data or b"").hexdigest(), None)

        def failure(patient: str | None) -> Screened:
            filed = replace(reading, identity=replace(reading.identity, patient=patient))
            return self._running().give_up(arrival.camera, arrival.name, filed, detail)

        self._settle(arrival, reading, failure)

    def _settle(self, arrival: Arrival, reading: Reading, screen: Callable[[str | None], Screened]) -> None:
        captures = self._ledger.captures
        standing = captures.of_picture(reading.digest)
        known = same_capture(reading, standing)
        if known and not is_worth_redoing(reading, known):
            if known.original and arrival.only_copy and known.stated == reading.identity.patient:
                self._keep(arrival, known.original)  # the DICOM twin of a JPEG is the one that a PACS wants
            arrival.remember(known.record["id"])
            return
        earlier = captures.get(arrival.earlier) if arrival.earlier else None
        filing = file_capture(reading, standing, earlier, self._triggered(arrival, reading))
        is_capture = not reading.companion and (filing.corrects is None or known is not None)
        if is_capture:
            self._audience.begun(arrival)
        original = hashlib.sha256(f"{reading.digest}/{reading.identity.patient}".encode()).hexdigest()[:32]
        worth_keeping = arrival.only_copy or reading.rejection is None
        copy = self._copier.submit(self._keep, arrival, original) if worth_keeping else None
        screened = screen(filing.patient)
        entry = self._entry(arrival, reading, filing, screened, original if copy and copy.result() else None)
        with self._ledger.database.transaction():
            record = self._ledger.store(entry, self._clock(), join=not reading.companion)
            arrival.remember(record["id"])
        self._audience.stored(arrival, record, is_capture=is_capture)

    def _triggered(self, arrival: Arrival, reading: Reading) -> str | None:
        """A trigger's patient, if the capture was surely made after it. A file that was found late cannot be placed."""
        taken = reading.identity.taken
        if isinstance(taken, datetime):
            is_old = taken.replace(tzinfo=None) < datetime.fromtimestamp(arrival.made - CAMERA_CLOCK_ERROR)
        else:
            is_old = taken is not None and taken < date.fromtimestamp(arrival.made - CAMERA_CLOCK_ERROR)
        if arrival.backlog or arrival.late or is_old:
            return None
        return self._ledger.visits.triggered_patient(arrival.camera, arrival.made)

    def _entry(
        self, arrival: Arrival, reading: Reading, filing: Filing, screened: Screened, original: str | None
    ) -> Entry:
        before, replaced = filing.corrects, filing.corrects or filing.completes
        record: StoredRecord = {
            **screened.record,
            "received": timestamp(self._clock()),
            "backlog": before.record["backlog"] if before else arrival.backlog,
            "required": screened.required,
            "visit": None,
            "held": filing.held,
            "corrects": replaced.record["id"] if replaced else None,
            "corrected_by": None,
        }
        made = before.made if before else arrival.made
        return Entry(record, reading.digest, reading.identity.patient, made, original)

    def _keep(self, arrival: Arrival, name: str) -> bool:
        """Cameras reuse names and clear their folders, so reports and forwarding need a copy."""
        state = self._ledger.state
        if arrival.only_copy:
            state.link(arrival.path, state.original(name))
            return True
        if arrival.data is not None and shutil.disk_usage(state.root).free > DISK_RESERVE:
            with suppress(OSError):  # the result matters more, and the camera still has the file
                state.write(state.original(name), arrival.data)
                return True
        return False
