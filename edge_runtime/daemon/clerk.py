"""Stores what a file holds: each capture's result, a copy of the file, and the note that it has been dealt with."""

import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from typing import Protocol

from edge_runtime.capture.identity import capture_id
from edge_runtime.daemon.filing import Filing, file_capture, is_worth_redoing, same_capture
from edge_runtime.daemon.messages import Reading, Screened
from edge_runtime.ledger.captures import Entry
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.records import StoredRecord, timestamp
from edge_runtime.sources.folder import Arrival

DISK_RESERVE = 500 * 2**20  # below this, copies of photographs make way for the ledger
CAMERA_CLOCK_ERROR = 300  # seconds
NO_CAPTURE = "none"  # remembered of a table that holds no scans


class Audience(Protocol):
    def unfinished(self, arrival: Arrival) -> None: ...

    def begun(self, arrival: Arrival) -> None: ...

    def stored(self, arrival: Arrival, record: StoredRecord, *, is_capture: bool) -> None:
        """`is_capture` is False for a correction, and for a file that only comes along with a capture."""


class Clerk:
    def __init__(self, ledger: Ledger, audience: Audience, clock: Callable[[], float]) -> None:
        self._ledger, self._audience, self._clock = ledger, audience, clock
        self._copier = ThreadPoolExecutor(1, "originals")

    def settle(
        self, arrival: Arrival, readings: Sequence[Reading], screen: Callable[[int, str | None], Screened]
    ) -> None:
        """`screen` takes a reading's index and its patient. The file is remembered with its last capture."""
        of_one_patient = len({each.identity.patient for each in readings}) == 1
        for index, reading in enumerate(readings):
            triggered = self._triggered(arrival, reading) if of_one_patient else None
            remember = arrival.remember if reading is readings[-1] else lambda capture: None
            self._settle(arrival, reading, triggered, partial(screen, index), remember)
        if not readings:
            arrival.remember(NO_CAPTURE)

    def _settle(
        self,
        arrival: Arrival,
        reading: Reading,
        triggered: str | None,
        screen: Callable[[str | None], Screened],
        remember: Callable[[str], None],
    ) -> None:
        ledger, identity = self._ledger, reading.identity
        # A DICOM file has a name of its own, since a PACS wants it even if its picture came before as a JPEG.
        original = capture_id(reading.digest, f"{identity.patient}/{identity.instance_uid}")
        is_for_a_pacs = arrival.only_copy or bool(identity.instance_uid and reading.rejection != "damaged")
        standing = ledger.captures.of_picture(reading.digest)
        known = same_capture(reading, standing)
        if known and not is_worth_redoing(reading, known):
            is_new_object = is_for_a_pacs and original != known.original
            if is_new_object:
                self._keep(arrival, original)
            with ledger.database.transaction():
                if is_new_object:
                    ledger.outbox.add_original(original, arrival.backlog)
                    if known.stated == identity.patient:
                        ledger.captures.set_original(known.record["id"], original)
                remember(known.record["id"])
            return
        earlier = ledger.captures.get(arrival.earlier) if arrival.earlier else None
        filing = file_capture(reading, standing, earlier, triggered)
        is_capture = not reading.companion and (filing.corrects is None or known is not None)
        if is_capture:
            self._audience.begun(arrival)
        worth_keeping = is_for_a_pacs or (reading.rejection is None and reading.row is None)
        copy = self._copier.submit(self._keep, arrival, original) if worth_keeping else None
        screened = screen(filing.patient)
        entry = self._entry(arrival, reading, filing, screened, original if copy and copy.result() else None)
        with ledger.database.transaction():
            if is_for_a_pacs:
                ledger.outbox.add_original(original, arrival.backlog)
            record = ledger.store(entry, self._clock(), join=not reading.companion)
            remember(record["id"])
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
