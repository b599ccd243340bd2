"""Which visit a capture belongs to, and when a visit closes. Call what writes inside a transaction."""

import uuid
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace

from edge_runtime.ledger.captures import Captures
from edge_runtime.ledger.database import Database
from edge_runtime.ledger.outbox import Outbox
from edge_runtime.ledger.records import ClosedBy, StoredRecord, VisitRecord, timestamp
from edge_runtime.record import SCHEMA
from edge_runtime.screening.visits import judge_visit

SITTING = 3600  # seconds; a capture made this long before a closed visit opened is not part of it


@dataclass(frozen=True)
class Visit:
    """A row of the table."""

    id: str
    patient: str
    camera: str
    backlog: bool
    day: str | None
    opened: float
    latest: float
    touched: float
    closed: float | None = None
    closed_by: ClosedBy | None = None
    revision: int = 0


@dataclass(frozen=True)
class Visits:
    database: Database
    captures: Captures
    outbox: Outbox

    def start(self, camera: str, patient: str, now: float, expiry: float) -> Visit:
        """A trigger names the patient who sits down at the camera."""
        self.end_triggers(camera, now)
        for other in self._where("closed IS NULL AND camera = ? AND NOT backlog AND patient != ?", camera, patient):
            self._close(other, "next_patient", now)
        own = self._where("closed IS NULL AND NOT backlog AND patient = ?", patient)
        visit = own[0] if own else Visit(uuid.uuid4().hex, patient, camera, False, None, now, now, now)
        self.end_triggers(visit.camera, now, visit.id)
        self.database.execute("INSERT INTO triggers VALUES (?, ?, ?, ?)", camera, now, now + expiry, visit.id)
        return self._save(replace(visit, camera=camera, touched=now))

    def end(self, camera: str, now: float) -> list[Visit]:
        seated = self._where("closed IS NULL AND camera = ? AND NOT backlog", camera)
        return [self._close(visit, "trigger", now) for visit in seated]

    def triggered_patient(self, camera: str, made: float) -> str | None:
        """The patient that a trigger had named at that moment, however late the capture reaches us."""
        patient: str | None = self.database.value(
            "SELECT patient FROM triggers JOIN visits ON visits.id = visit "
            "WHERE triggers.camera = ?1 AND since <= ?2 AND ?2 < until ORDER BY since DESC",
            *(camera, made),
        )
        return patient

    def join(self, record: StoredRecord, patient: str, made: float, now: float) -> str:
        """The capture's visit. Call `revise` once the capture is stored, since that visit may have closed already."""
        camera, backlog = record["camera"] or "", record["backlog"]
        # Photographs of different days are never one sitting, even if they were exported together.
        day = (record["taken"] or (timestamp(made) if backlog else ""))[:10] or None
        fitting = self._where(
            "patient = ?1 AND backlog = ?2 AND coalesce(day = ?3, 1) "
            "AND (closed IS NULL OR backlog OR ?4 BETWEEN opened - ?5 AND closed)",
            *(patient, backlog, day, made, SITTING),
        )
        visit = fitting[0] if fitting else Visit(uuid.uuid4().hex, patient, camera, backlog, day, made, made, now)
        if visit.closed is None:
            # An old photograph that is exported again does not unseat the patient whom a trigger names.
            seated = self.triggered_patient(camera, made) or patient
            for earlier in self._where(
                "closed IS NULL AND camera = ? AND backlog = ? AND patient NOT IN (?, ?) AND latest <= ?",
                *(camera, backlog, patient, seated, made),
            ):
                self._close(earlier, "next_patient", now)
            if visit.camera != camera:
                self.end_triggers(visit.camera, made, visit.id)
        return self._save(
            replace(visit, camera=camera, day=visit.day or day, latest=max(visit.latest, made), touched=now)
        ).id

    def revise(self, visit_id: str) -> None:
        """Sends a closed visit again, now that its captures have changed."""
        for visit in self._where("id = ? AND closed IS NOT NULL", visit_id):
            self._send(visit)

    def overdue(self, now: float, deadline: float) -> list[Visit]:
        """A visit from the future is overdue too: the clock has gone back since the daemon last ran."""
        return self._where("closed IS NULL AND abs(? - touched) >= ?", now, deadline)

    def close_overdue(self, now: float, deadline: float) -> None:
        for visit in self.overdue(now, deadline):
            self._close(visit, "deadline", now)

    def shift(self, seconds: float) -> None:
        """The clock has jumped. Open visits keep their deadline; triggers end, as before and after are now unknown."""
        self.database.execute("DELETE FROM triggers")
        self.database.execute(
            "UPDATE visits SET opened = opened + ?1, latest = latest + ?1, touched = touched + ?1 WHERE closed IS NULL",
            seconds,
        )

    def open_count(self) -> int:
        return int(self.database.value("SELECT count(*) FROM visits WHERE closed IS NULL AND NOT backlog"))

    def latest(self, count: int | None = None) -> Iterator[VisitRecord]:
        """All visits or the latest, in the order in which they last changed."""
        return map(self._record, reversed(self._where("1", count=count or -1)))

    def starting_with(self, prefix: str) -> list[VisitRecord]:
        """At most two, which is enough to tell whether the prefix is ambiguous."""
        return list(map(self._record, self._where("id >= ?1 AND id < ?1 || '~'", prefix, count=2)))

    def of_patient(self, patient: str) -> list[VisitRecord]:
        """Newest first."""
        visits = sorted(
            self._where("patient = ?", patient), key=lambda each: (each.day or timestamp(each.opened)[:10], each.opened)
        )
        return list(map(self._record, reversed(visits)))

    def _close(self, visit: Visit, closed_by: ClosedBy, now: float) -> Visit:
        self.end_triggers(visit.camera, now, visit.id)
        return self._send(replace(visit, closed=now, closed_by=closed_by))

    def end_triggers(self, camera: str, now: float, visit: str | None = None) -> None:
        """From now on no trigger names the camera's patient; or, if `visit` is given, none of that visit."""
        self.database.execute(
            "UPDATE triggers SET until = ?1 WHERE camera = ?2 AND until > ?1 AND coalesce(visit = ?3, 1)",
            *(now, camera, visit),
        )

    def _send(self, visit: Visit) -> Visit:
        visit = self._save(replace(visit, revision=visit.revision + 1))
        self.outbox.add_visit(self._record(visit))
        return visit

    def _record(self, visit: Visit) -> VisitRecord:
        records = self.captures.of_visit(visit.id)
        return {
            "schema": SCHEMA,
            "id": visit.id,
            "revision": visit.revision,
            "patient": visit.patient,
            **judge_visit(records, {name for each in records for name in each["required"]}),
            "cameras": sorted({each["camera"] or "" for each in records} or {visit.camera}),
            "bundles": sorted({each["bundle"] for each in records}),
            "captures": [each["id"] for each in records],
            "day": visit.day,
            "opened": timestamp(visit.opened),
            "closed": None if visit.closed is None else timestamp(visit.closed),
            "closed_by": visit.closed_by,
            "backlog": bool(visit.backlog),
        }

    def _save(self, visit: Visit) -> Visit:
        self.database.execute("REPLACE INTO visits VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *astuple(visit))
        return visit

    def _where(self, condition: str, *values: object, count: int = -1) -> list[Visit]:
        """The most recently changed first."""
        query = f"SELECT * FROM visits WHERE {condition} ORDER BY rowid DESC LIMIT {count}"
        return [Visit(*row) for row in self.database.execute(query, *values)]
