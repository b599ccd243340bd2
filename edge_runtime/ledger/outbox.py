"""What each sink is still owed. A message enters in its result's own transaction, and leaves on acknowledgement."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from edge_runtime.ledger.database import Database
from edge_runtime.ledger.records import StoredRecord, VisitRecord

Kind = Literal["result", "visit", "original"]  # the last is a DICOM file, by its name among the originals


@dataclass(frozen=True)
class Subscription:
    """What a sink wants. It is stored, so that a command beside the daemon queues corrections for the same sinks."""

    kinds: tuple[Kind, ...] = ("result", "visit")
    backlog: bool = True


@dataclass(frozen=True)
class Message:
    seq: int
    kind: Kind
    id: str  # the same on every redelivery: a capture's id, or a visit's id and revision
    body: str  # the record as JSON, without `file`


@dataclass(frozen=True)
class Depth:
    waiting: int
    set_aside: int


@dataclass(frozen=True)
class Outbox:
    database: Database

    def subscribe(self, sinks: Mapping[str, Subscription]) -> None:
        """A sink that is left out gets nothing new, and keeps what it was owed in case it returns."""
        with self.database.transaction():
            self.database.execute("UPDATE sinks SET kinds = '[]'")
            self.database.execute_many(
                "INSERT INTO sinks (name, kinds, backlog) VALUES (?1, ?2, ?3) "
                "ON CONFLICT DO UPDATE SET kinds = ?2, backlog = ?3",
                [(name, json.dumps(each.kinds), each.backlog) for name, each in sinks.items()],
            )

    def add_result(self, record: StoredRecord) -> None:
        body = json.dumps({key: value for key, value in record.items() if key != "file"})
        self._add("result", record["id"], body, record["backlog"])

    def add_visit(self, visit: VisitRecord) -> None:
        """It replaces earlier revisions that still wait, or one of them could arrive last and stand."""
        if visit["revision"] > 1:
            self.database.execute("DELETE FROM outbox WHERE kind = 'visit' AND substr(id, 1, 32) = ?", visit["id"])
        self._add("visit", f"{visit['id']}-{visit['revision']}", json.dumps(visit), visit["backlog"])

    def add_original(self, name: str, backlog: bool) -> None:
        self._add("original", name, "", backlog)

    def _add(self, kind: Kind, message_id: str, body: str, backlog: bool) -> None:
        self.database.execute(
            "INSERT INTO outbox (sink, kind, id, body) SELECT name, ?1, ?2, ?3 FROM sinks "
            "WHERE ?1 IN (SELECT value FROM json_each(kinds)) AND (backlog OR NOT ?4)",
            *(kind, message_id, body, backlog),
        )

    def next(self, sink: str, count: int) -> list[Message]:
        """Oldest first, but those that have failed go behind the rest."""
        rows = self.database.execute(
            "SELECT seq, kind, id, body FROM outbox WHERE sink = ? AND set_aside = 0 ORDER BY tries, seq LIMIT ?",
            *(sink, count),
        )
        return [Message(*row) for row in rows]

    def settle(self, delivered: Sequence[Message], failed: Sequence[tuple[Message, str, bool]]) -> None:
        """`failed` has each message with its error, and whether that is for good."""
        with self.database.transaction():
            self.database.execute_many("DELETE FROM outbox WHERE seq = ?", [(each.seq,) for each in delivered])
            self.database.execute_many(
                "UPDATE outbox SET tries = tries + 1, error = ?, set_aside = ? WHERE seq = ?",
                [(error, for_good, message.seq) for message, error, for_good in failed],
            )

    def set_aside(self, sink: str, count: int = 20) -> list[tuple[Kind, str, str]]:
        """The kind, id and error of the latest."""
        query = "SELECT kind, id, error FROM outbox WHERE sink = ? AND set_aside = 1 ORDER BY seq DESC LIMIT ?"
        return self.database.execute(query, sink, count).fetchall()

    def retry_set_aside(self) -> int:
        with self.database.transaction():
            return self.database.execute("UPDATE outbox SET set_aside = 0, tries = 0 WHERE set_aside").rowcount

    def depths(self) -> dict[str, Depth]:
        rows = self.database.execute(
            "SELECT name, waiting, set_aside FROM sinks WHERE kinds != '[]' OR waiting OR set_aside"
        )
        return {name: Depth(waiting, set_aside) for name, waiting, set_aside in rows}
