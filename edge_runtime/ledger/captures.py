"""The results of captures."""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from edge_runtime.ledger.database import Database
from edge_runtime.ledger.records import StoredRecord


@dataclass(frozen=True)
class Entry:
    """A record, and what is kept with it but never sent."""

    record: StoredRecord
    digest: str
    stated: str | None  # the patient that the file named
    made: float
    original: str | None


@dataclass(frozen=True)
class Captures:
    database: Database

    def add(self, entry: Entry) -> None:
        record = entry.record
        self.database.execute(
            "INSERT INTO captures (id, digest, stated, made, original, camera, outcome, visit, held, record) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(record["id"], entry.digest, entry.stated, entry.made, entry.original, record["camera"]),
            *(record["outcome"], record["visit"], record["held"] is not None, json.dumps(record)),
        )
        if corrected := record["corrects"] and self.get(record["corrects"]):
            self.database.execute(
                "UPDATE captures SET corrected_by = ?, record = ? WHERE id = ?",
                *(record["id"], json.dumps({**corrected.record, "corrected_by": record["id"]}), record["corrects"]),
            )

    def set_original(self, capture: str, original: str) -> None:
        self.database.execute("UPDATE captures SET original = ? WHERE id = ?", original, capture)

    def get(self, capture: str) -> Entry | None:
        return next(iter(self._entries("id = ?", capture)), None)

    def starting_with(self, prefix: str) -> list[Entry]:
        """At most two, which is enough to tell whether the prefix is ambiguous."""
        return self._entries("id >= ?1 AND id < ?1 || '~' LIMIT 2", prefix)

    def of_picture(self, digest: str) -> list[Entry]:
        """The results that stand for this content, newest first."""
        return self._entries("digest = ? AND corrected_by IS NULL ORDER BY seq DESC", digest)

    def of_visit(self, visit: str) -> list[StoredRecord]:
        return [each.record for each in self._entries("visit = ? AND corrected_by IS NULL ORDER BY seq", visit)]

    def ever_of_visit(self, visit: str) -> list[Entry]:
        """With those that have been corrected since."""
        return self._entries("visit = ? ORDER BY seq", visit)

    def finding_names(self) -> list[str]:
        query = "SELECT DISTINCT key FROM captures, json_each(record, '$.findings')"
        return [name for (name,) in self.database.execute(query)]

    def held(self, count: int = -1) -> list[str]:
        """The ids of the captures that wait for a patient, oldest first."""
        query = "SELECT id FROM captures WHERE held AND corrected_by IS NULL ORDER BY seq LIMIT ?"
        return [capture for (capture,) in self.database.execute(query, count)]

    def lines(self, last: int | None = None) -> Iterator[str]:
        """All records or the latest, as JSON, oldest first. It reads in pages, so as not to pin the journal."""
        page = "SELECT seq, record FROM captures WHERE seq > ? ORDER BY seq LIMIT 1000"
        after = (last and self.database.value("SELECT seq FROM captures ORDER BY seq DESC LIMIT 1 OFFSET ?", last)) or 0
        while rows := self.database.execute(page, after).fetchall():
            yield from (line for _, line in rows)
            after = rows[-1][0]

    def totals(self) -> list[tuple[str, str, int]]:
        """Camera, outcome, and how many results there have ever been."""
        return self.database.execute("SELECT camera, outcome, count FROM totals").fetchall()

    def _entries(self, condition: str, *values: object) -> list[Entry]:
        rows = self.database.execute(
            f"SELECT record, digest, stated, made, original FROM captures WHERE {condition}", *values
        )
        return [Entry(json.loads(record), *rest) for record, *rest in rows]
