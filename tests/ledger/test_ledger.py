import json
import sqlite3
import subprocess
import sys

import pytest

from edge_runtime.ledger import database
from edge_runtime.ledger.ledger import Ledger, Refused
from edge_runtime.ledger.outbox import Depth, Subscription
from edge_runtime.ledger.state import StateError, StateFolder
from tests.support.stored import NOON, new_ledger, store


@pytest.fixture
def ledger(tmp_path):
    return new_ledger(tmp_path)


def sent(ledger, kind, sink="mqtt"):
    return [json.loads(each.body) for each in ledger.outbox.next(sink, 1000) if each.kind == kind]


def test_a_result_and_its_messages_are_stored_together_or_not_at_all(ledger):
    ledger.database.execute("CREATE TRIGGER full BEFORE INSERT ON outbox BEGIN SELECT raise(ABORT, 'full'); END")
    with pytest.raises(sqlite3.Error):
        store(ledger)
    assert (list(ledger.captures.lines()), ledger.captures.totals(), ledger.visits.open_count()) == ([], [], 0)


def test_a_message_is_its_record_without_the_file(ledger):
    stored = store(ledger)
    del stored["file"]
    assert sent(ledger, "result") == [stored]


def test_each_sink_gets_only_what_it_asks_for(tmp_path):
    ledger = new_ledger(tmp_path, mqtt=Subscription(), pacs=Subscription(("result",), False))
    store(ledger, backlog=True)
    wanted = store(ledger)
    ledger.visits.end("room", NOON + 1)
    assert [each.id for each in ledger.outbox.next("pacs", 10)] == [wanted["id"]]
    assert ledger.outbox.depths() == {"mqtt": Depth(3, 0), "pacs": Depth(1, 0)}


def test_a_sink_that_leaves_the_settings_keeps_what_it_was_owed(ledger):
    store(ledger)
    ledger.outbox.subscribe({})
    store(ledger)
    assert ledger.outbox.depths() == {"mqtt": Depth(1, 0)}


def test_records_come_oldest_first_across_pages(ledger):
    with ledger.database.transaction():
        ids = [store(ledger, patient=None)["id"] for _ in range(1005)]
    assert [json.loads(each)["id"] for each in ledger.captures.lines()] == ids
    assert [json.loads(each)["id"] for each in ledger.captures.lines(3)] == ids[-3:]


def test_the_next_patient_closes_a_visit_and_an_unknown_one_does_not(ledger):
    store(ledger, eye="left")
    assert store(ledger, NOON + 5, patient=None)["visit"] is None
    store(ledger, NOON + 10, eye="right")
    assert sent(ledger, "visit") == []
    store(ledger, NOON + 60, patient="4712")
    [visit] = sent(ledger, "visit")
    assert (visit["patient"], visit["outcome"], visit["closed_by"]) == ("4711", "no_referral", "next_patient")


def test_a_visit_follows_its_patient_to_another_camera(ledger):
    first = store(ledger)
    assert store(ledger, NOON + 10, camera="other", eye="right")["visit"] == first["visit"]
    store(ledger, NOON + 20, patient="4712")
    assert sent(ledger, "visit") == []


def test_the_deadline_runs_from_the_last_capture(ledger):
    store(ledger), store(ledger, NOON + 500)
    ledger.visits.close_overdue(NOON + 1000, 600)
    assert sent(ledger, "visit") == []
    ledger.visits.close_overdue(NOON + 1100, 600)
    assert [each["closed_by"] for each in sent(ledger, "visit")] == ["deadline"]


def test_a_late_capture_revises_its_visit_and_leaves_the_patient_in_the_chair_alone(ledger):
    first = store(ledger)
    store(ledger, NOON + 100, patient="4712")
    before = sent(ledger, "visit")
    store(ledger, NOON + 10, now=NOON + 200, eye="right")  # its revision takes the place of the one that still waits
    told = [(each["id"], each["revision"], each["outcome"]) for each in before + sent(ledger, "visit")]
    assert told == [(first["visit"], 1, "incomplete"), (first["visit"], 2, "no_referral")]


def test_a_patient_who_comes_back_has_a_new_visit(ledger):
    first = store(ledger)
    ledger.visits.end("room", NOON + 10)
    assert store(ledger, NOON + 20)["visit"] != first["visit"]


@pytest.mark.parametrize("backlog", [False, True])
def test_photographs_of_different_days_are_never_one_visit(ledger, backlog):
    old = store(ledger, taken="2025-03-01", backlog=backlog)
    assert store(ledger, taken="2026-03-01T10:00:00", eye="right", backlog=backlog)["visit"] != old["visit"]
    assert store(ledger, taken="2025-03-01T09:00:00", eye="right", backlog=backlog)["visit"] == old["visit"]


def test_backlog_does_not_close_the_visit_in_the_chair(ledger):
    store(ledger)
    store(ledger, NOON + 1, patient="4712", backlog=True)
    assert sent(ledger, "visit") == []


def test_a_trigger_holds_from_its_moment_until_it_expires_or_the_next_one(ledger):
    ledger.visits.start("room", "A1", NOON, 600)
    ledger.visits.start("room", "B2", NOON + 100, 600)
    patients = [ledger.visits.triggered_patient("room", NOON + each) for each in (-1, 50, 150, 701)]
    assert patients == [None, "A1", "B2", None]
    assert ledger.visits.triggered_patient("other", NOON + 150) is None


def test_a_clock_jump_keeps_deadlines_and_ends_triggers(ledger):
    ledger.visits.start("room", "A1", NOON, 600)
    ledger.visits.shift(-300)
    assert ledger.visits.triggered_patient("room", NOON + 1) is None
    assert not ledger.visits.overdue(NOON + 299, 600)
    assert ledger.visits.overdue(NOON + 300, 600)


def test_a_visit_is_closed_if_the_clock_restarts_in_1970(ledger):
    store(ledger)
    assert ledger.visits.overdue(60, 1200)


def test_an_assignment_moves_a_finding_between_visits_as_a_correction(ledger):
    wrong = store(ledger, positive=["macula"])
    ledger.visits.end("room", NOON + 10)
    before = sent(ledger, "visit")
    right = ledger.assign(wrong["id"][:6], " 4712 ", NOON + 20)
    assert (right["patient"], right["corrects"]) == ("4712", wrong["id"])
    assert right["id"] != wrong["id"]
    assert ledger.captures.get(wrong["id"]).record["corrected_by"] == right["id"]
    assert [each["outcome"] for each in before + sent(ledger, "visit")] == ["refer", "incomplete"]
    assert ledger.visits.of_patient("4712")[0]["outcome"] == "refer"
    with pytest.raises(Refused, match="corrected already"):
        ledger.assign(wrong["id"], "4713", NOON + 30)


@pytest.mark.parametrize(
    ("capture", "patient"), [("", "1"), ("zzzzzz", "1"), (None, ""), (None, "a\nb"), (None, "000")]
)
def test_a_wrong_assignment_is_refused(ledger, capture, patient):
    stored = store(ledger)
    with pytest.raises(Refused):
        ledger.assign(stored["id"] if capture is None else capture, patient, NOON)


def test_an_older_ledger_is_migrated_and_a_newer_one_refused(ledger, monkeypatch):
    stored = store(ledger)
    with monkeypatch.context() as later:
        later.setattr(database, "MIGRATIONS", (*database.MIGRATIONS, "CREATE TABLE later (x)"))
        assert Ledger(ledger.state).captures.get(stored["id"]).record == stored
    with pytest.raises(StateError, match="newer fundus-edge"):
        Ledger(ledger.state)


@pytest.mark.parametrize("offset", [0, 4096 * 2])
def test_a_damaged_ledger_is_kept_aside_unchanged(ledger, offset):
    store(ledger)
    ledger.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    state = ledger.state
    database.keep_aside_if_damaged(state)
    assert not state.damaged.exists()
    with state.ledger.open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 4096)
    damaged = state.ledger.read_bytes()
    database.keep_aside_if_damaged(state)
    assert [each.read_bytes() for each in state.damaged.glob("*/ledger.sqlite")] == [damaged]
    assert list(Ledger.create(state).captures.lines()) == []


def test_a_ledger_that_was_cut_off_as_it_was_made_starts(tmp_path):
    state = StateFolder(tmp_path)
    program = """if True:
        import os, sqlite3, sys
        script = "PRAGMA cache_size = 1; BEGIN; CREATE TABLE a AS SELECT zeroblob(1000000);"
        (connection := sqlite3.connect(sys.argv[1], isolation_level=None)).executescript(script)
        os._exit(0)
    """
    subprocess.run([sys.executable, "-c", program, state.ledger], check=True)
    assert (tmp_path / "ledger.sqlite-journal").exists()
    database.keep_aside_if_damaged(state)
    assert store(new_ledger(tmp_path))["id"] and not state.damaged.exists()
