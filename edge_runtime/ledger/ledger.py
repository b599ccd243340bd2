"""The ledger as a whole: a result, its visit and its outbox rows are stored together or not at all."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from edge_runtime.capture.identity import known_patient
from edge_runtime.ledger.captures import Captures, Entry
from edge_runtime.ledger.database import Database
from edge_runtime.ledger.files import Files
from edge_runtime.ledger.outbox import Outbox
from edge_runtime.ledger.records import StoredRecord, timestamp
from edge_runtime.ledger.state import StateError, StateFolder
from edge_runtime.ledger.visits import Visits


class Refused(Exception):
    """A request that cannot be carried out. `reason` is a code; `detail` names no patient and no file."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Ledger:
    def __init__(self, state: StateFolder, *, write: bool = True) -> None:
        if not state.ledger.exists():
            raise StateError(f"There is no ledger in {state.root}. Give the --state that `fundus-edge run` uses.")
        self.state = state
        self.database = Database(state.ledger, write=write)
        self.captures = Captures(self.database)
        self.outbox = Outbox(self.database)
        self.visits = Visits(self.database, self.captures, self.outbox)

    @classmethod
    def create(cls, state: StateFolder) -> "Ledger":
        """Opens the ledger, and makes it first if there is none."""
        if not state.ledger.exists():
            state.write(state.ledger, b"")
        return cls(state)

    def files(self, camera: str) -> Files:
        return Files(self.database, camera)

    def original(self, capture: str) -> Path | None:
        """The capture's file, byte for byte as the camera made it, or None if no copy is kept."""
        entry = self.captures.get(capture)
        path = self.state.original(entry.original) if entry and entry.original else None
        return path if path and path.exists() else None

    def store(self, entry: Entry, now: float, *, join: bool = True) -> StoredRecord:
        """Returns the record as stored: with its visit, and with an id of its own if that one was taken."""
        record = entry.record.copy()
        with self.database.transaction():
            while self.captures.get(record["id"]):
                record["id"] = hashlib.sha256(record["id"].encode()).hexdigest()[: len(record["id"])]
            corrected = self.captures.get(record["corrects"]) if record["corrects"] else None
            if join and record["patient"] is not None:
                record["visit"] = self.visits.join(record, record["patient"], entry.made, now)
            self.captures.add(replace(entry, record=record))
            self.outbox.add_result(record)
            for visit in {record["visit"], corrected.record["visit"] if corrected else None}:
                if visit:
                    self.visits.revise(visit)
        return record

    def assign(self, capture: str, patient: str, now: float) -> StoredRecord:
        """Gives a capture to a patient, as a correction. `capture` is its id, or the start of it."""
        patient = checked_patient(patient)
        with self.database.transaction():
            found = self.captures.starting_with(capture.lower()) if len(capture) >= 6 else []
            if len(found) != 1:
                raise Refused("no_such_capture", "No single capture has that id. Give at least its first 6 characters.")
            entry, old = found[0], found[0].record
            if old["corrected_by"]:
                raise Refused(
                    "corrected", f"That capture has been corrected already. Its id is now {old['corrected_by']}."
                )
            if old["patient"] == patient:
                return old
            new = old.copy()
            new.update({"patient": patient, "held": None, "visit": None})
            new.update({"corrects": old["id"], "received": timestamp(now)})
            return self.store(replace(entry, record=new), now)

    def reply_to(self, command: str) -> dict[str, Any] | None:
        """The reply that a command with this id has had."""
        reply = self.database.value("SELECT reply FROM commands WHERE id = ?", command)
        return json.loads(reply) if reply else None

    def note_reply(self, command: str, reply: dict[str, Any]) -> None:
        self.database.execute("INSERT INTO commands VALUES (?, ?)", command, json.dumps(reply))


def checked_patient(text: str) -> str:
    patient = known_patient(text)
    if patient is None:
        raise Refused("invalid", "A patient identifier has 1 to 64 printable characters, and is no placeholder.")
    return patient
