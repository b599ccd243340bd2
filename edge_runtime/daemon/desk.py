"""Takes each file through the worker to the ledger, one at a time, and only then tells anyone."""

import hashlib
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Protocol

from edge_runtime.capture.names import NO_PATTERN, read_name
from edge_runtime.daemon.clerk import Audience, Clerk
from edge_runtime.daemon.filing import MAY_BE_UNFINISHED
from edge_runtime.daemon.logs import describe
from edge_runtime.daemon.messages import Colour, Reading, Screened, WorkerError
from edge_runtime.daemon.process import Worker, WorkerLost
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.sources.folder import Arrival

log = logging.getLogger(__name__)

TRIES = 2


class Probation(Protocol):
    def instead(self, trouble: str) -> Worker | None:
        """A worker for the bundle before, if the one in force is new enough to be blamed."""


class _RolledBack(Exception):
    """The file has to be read again, by another worker."""


class Desk:
    def __init__(
        self, ledger: Ledger, worker: Worker, audience: Audience, probation: Probation, clock: Callable[[], float]
    ) -> None:
        self.worker, self._audience, self._probation = worker, audience, probation
        self._clerk = Clerk(ledger, audience, clock)
        self.colours: dict[str, Colour] = worker.colours()
        self.problem: str | None = None
        self.busy_since: float | None = None  # by the monotonic clock
        self._free = threading.Condition()
        self._urgent = 0
        self._is_closed = False

    def handle(self, arrival: Arrival) -> bool:
        """False if the file seems unfinished. If this raises, nothing is recorded and the file can come again."""
        handled = (arrival.data != b"" or arrival.final) and self._take_turn(arrival)
        if not handled:
            self._audience.unfinished(arrival)
        return handled

    def swap(self, worker: Worker, commit: Callable[[], None]) -> None:
        """Between two photographs, calls `commit` and then puts a started worker in place."""
        with self._turn(urgent=True):
            if self._is_closed:
                raise WorkerError("The daemon is stopping.")
            colours = worker.take_over()
            commit()
            old, self.worker, self.colours = self.worker, worker, colours
        old.stop()

    def revive(self) -> float:
        """Replaces a worker that has died between photographs, before the next patient has to wait for it."""
        if not self.worker.is_alive:
            with self._turn(urgent=True):
                if not self.worker.is_alive and not self._is_closed:
                    self._blame_bundle("Its engine ended by itself.")
                    self._running()
        return 1

    def close(self) -> None:
        self._is_closed = True
        self.worker.stop()

    def _take_turn(self, arrival: Arrival) -> bool:
        with self._turn(urgent=not arrival.backlog):
            try:
                handled = self._handle(arrival)
            except Exception as error:
                self.problem = f"Captures wait, since screening or storing fails with {describe(error)}."
                raise
            self.problem = None
            return handled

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
        if self._is_closed:
            raise WorkerError("The daemon is stopping.")
        if not self.worker.is_alive:
            try:
                self.worker.start()
            except WorkerError as error:
                if not self._blame_bundle(str(error)):
                    raise
                self.worker.start()
        return self.worker

    def _blame_bundle(self, trouble: str) -> bool:
        if earlier := not self._is_closed and self._probation.instead(trouble):
            self.worker.stop()
            self.worker = earlier
        return bool(earlier)

    def _handle(self, arrival: Arrival) -> bool:
        file = arrival.path if arrival.data is None else arrival.data
        readings, fate, tries = None, "", 0
        while tries < TRIES:
            worker, is_decoded = self._running(), False
            try:
                readings, is_decoded = worker.read(file, arrival.name, arrival.camera, self._pattern(arrival)), True
                if not arrival.final and any(each.rejection in MAY_BE_UNFINISHED for each in readings[-1:]):
                    return False
                self._clerk.settle(arrival, readings, lambda at, patient: self._screen(at, arrival.camera, patient))
            except _RolledBack:
                continue
            except WorkerLost as error:
                fate = str(error)
                log.error("camera %s: the worker %s", arrival.camera, fate)
                tries += not (is_decoded and self._blame_bundle(f"Its engine {fate} on a photograph."))
            else:
                with suppress(WorkerLost):  # the result is safe, and `revive` does the rest
                    self.colours = worker.colours()
                return True
        self._give_up(arrival, readings, f"The {'engine' if readings else 'decoder'} {fate} on each of {TRIES} tries.")
        return True

    def _screen(self, index: int, camera: str, patient: str | None) -> Screened:
        self.busy_since = time.monotonic()  # each row of a long table is progress
        screened = self.worker.screen(index, camera, patient)
        if screened.record["outcome"] == "failed" and self._blame_bundle(screened.record["detail"] or ""):
            raise _RolledBack
        return screened

    def _pattern(self, arrival: Arrival) -> str | None:
        """What came by DICOM has a name of our own making, which says nothing."""
        return NO_PATTERN if arrival.only_copy else self.worker.settings.cameras[arrival.camera].pattern

    def _give_up(self, arrival: Arrival, readings: list[Reading] | None, detail: str) -> None:
        identity = read_name(arrival.name, self._pattern(arrival)).identity
        known = readings or [Reading(identity, hashlib.sha256(arrival.data or b"").hexdigest(), None)]

        def failure(index: int, patient: str | None) -> Screened:
            filed = replace(known[index], identity=replace(known[index].identity, patient=patient))
            return self._running().give_up(arrival.camera, arrival.name, filed, detail)

        self._clerk.settle(arrival, known, failure)
