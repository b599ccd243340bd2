"""Prunes old pictures and results. What is undelivered, held or part of an open visit is never pruned."""

import json
from contextlib import suppress

from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.records import EARLIEST, timestamp

BATCH = 500  # results to a transaction, so that screening never waits long
IN_HAND = 600  # seconds; a newer picture may belong to a result that is not stored yet
REMEMBERED_COMMANDS = 10_000

_OWED_CAPTURES = (
    "SELECT id FROM outbox WHERE kind = 'result' UNION SELECT id FROM captures WHERE held AND corrected_by IS NULL"
)
_OWED_VISITS = f"""
    SELECT substr(id, 1, 32) FROM outbox WHERE kind = 'visit' UNION SELECT id FROM visits WHERE closed IS NULL
    UNION SELECT visit FROM captures WHERE visit IS NOT NULL AND id IN ({_OWED_CAPTURES})
"""


def prune_pictures(ledger: Ledger, now: float, before: float | None, most_bytes: float | None) -> int:
    """The oldest go first. Returns how many went."""
    files = sorted(((path.stat(), path) for path in ledger.state.originals.glob("*/*")), key=lambda f: f[0].st_mtime)
    rows = ledger.database.execute(
        "SELECT id FROM outbox WHERE kind = 'original' "
        f"UNION SELECT original FROM captures WHERE id IN ({_OWED_CAPTURES}) "
        f"UNION SELECT original FROM captures WHERE visit IN ({_OWED_VISITS})"
    )
    owed = {name for (name,) in rows}
    total, pruned = sum(status.st_size for status, _ in files), 0
    for status, path in files:
        # A time from before the clock was set says nothing of a picture's age.
        is_due = (before and EARLIEST < status.st_mtime < before) or (most_bytes is not None and total > most_bytes)
        if is_due and path.name not in owed and now - status.st_ctime > IN_HAND:
            with suppress(FileNotFoundError):
                path.unlink()
            total, pruned = total - status.st_size, pruned + 1
    return pruned


def prune_results(ledger: Ledger, before: float) -> int:
    """A visit goes whole, since a part of one could be revised to another verdict. Returns how many results went."""
    database, pruned = ledger.database, 0
    old_visits = (
        f"SELECT id FROM visits WHERE closed > {EARLIEST} AND max(closed, touched) < ? AND id NOT IN ({_OWED_VISITS}) "
        f"LIMIT {BATCH}"
    )
    old_captures = (
        f"SELECT seq FROM captures WHERE visit IS NULL AND id NOT IN ({_OWED_CAPTURES}) AND seq > ? "
        f"AND json_extract(record, '$.received') BETWEEN ? AND ? ORDER BY seq LIMIT {BATCH}"
    )
    listed = "IN (SELECT value FROM json_each(?))"
    while True:
        with database.transaction():
            if not (visits := [each for (each,) in database.execute(old_visits, before)]):
                break
            pruned += database.execute(f"DELETE FROM captures WHERE visit {listed}", json.dumps(visits)).rowcount
            database.execute(f"DELETE FROM visits WHERE id {listed}", json.dumps(visits))
    rows = [0]
    while rows := [seq for (seq,) in database.execute(old_captures, rows[-1], timestamp(EARLIEST), timestamp(before))]:
        with database.transaction():
            pruned += database.execute(f"DELETE FROM captures WHERE seq {listed}", json.dumps(rows)).rowcount
    with database.transaction():
        database.execute("DELETE FROM triggers WHERE until < ?", before)
        database.execute(
            "DELETE FROM commands WHERE rowid <= (SELECT max(rowid) FROM commands) - ?", REMEMBERED_COMMANDS
        )
    return pruned
