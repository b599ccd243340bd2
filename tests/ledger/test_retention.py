import csv
import io
import json
import os
import time

import pytest

from edge_runtime.ledger.captures import Entry
from edge_runtime.ledger.outbox import Subscription
from edge_runtime.ledger.records import EARLIEST, timestamp
from edge_runtime.ledger.retention import prune_pictures, prune_results
from tests.support.daemon import cli
from tests.support.stored import new_ledger, record, store

OLD, HORIZON = EARLIEST + 1000, EARLIEST + 100_000


def keep(ledger, name, made=OLD, **changes):
    path, made_up = ledger.state.original(name), record(file=name, received=timestamp(made), **changes)
    ledger.state.write(path, bytes(1000))
    os.utime(path, (made, made))
    return ledger.store(Entry(made_up, name, made_up["patient"], made, name), made)


def deliver(ledger, but=()):
    ledger.outbox.settle([each for each in ledger.outbox.next("sink", 99) if not each.id.startswith(tuple(but))], [])


def left(ledger):
    pictures = {path.name for path in ledger.state.originals.glob("*/*")}
    return pictures, {json.loads(line)["file"] for line in ledger.captures.lines()}


def test_what_is_undelivered_held_open_or_of_unknown_age_is_never_pruned(tmp_path):
    ledger = new_ledger(tmp_path, sink=Subscription(("result", "visit", "original")))
    (
        keep(ledger, "delivered", patient="1"),
        keep(ledger, "anonymous", patient=None),
        keep(ledger, "forward", patient=None),
    )
    result_owed, _ = keep(ledger, "result-owed", patient="2"), keep(ledger, "its-other-eye", patient="2")
    visit_owed, refused = keep(ledger, "visit-owed", patient="3"), keep(ledger, "set-aside", patient=None)
    keep(ledger, "held", patient=None, held={"file": "4", "trigger": "5"})
    keep(ledger, "open", patient="6"), keep(ledger, "from-1970", 60, patient=None)
    keep(ledger, "recent", HORIZON + 1, patient=None)
    ledger.outbox.add_original("forward", backlog=False)
    deliver(ledger, [result_owed["id"], visit_owed["visit"], refused["id"], "forward"])
    ledger.outbox.settle(
        [], [(each, "no", True) for each in ledger.outbox.next("sink", 99) if each.id == refused["id"]]
    )
    everything = left(ledger)[0]
    assert prune_pictures(ledger, time.time() + 3600, HORIZON, None) == 2
    assert prune_results(ledger, HORIZON) == 3
    assert left(ledger) == (everything - {"delivered", "anonymous"}, everything - {"delivered", "anonymous", "forward"})
    assert ledger.visits.of_patient("1") == []


def test_the_oldest_pictures_make_room_but_not_one_that_is_being_stored(tmp_path):
    ledger = new_ledger(tmp_path, sink=Subscription(()))
    for number in range(4):
        keep(ledger, f"p{number}", OLD + number, patient=None)
    assert prune_pictures(ledger, time.time(), None, 2500) == 0
    prune_pictures(ledger, time.time() + 3600, None, 2500)
    assert left(ledger)[0] == {"p2", "p3"}


@pytest.mark.parametrize("options", [(), ("--visits",)])
def test_csv_keeps_text_as_text(tmp_path, options):
    ledger = new_ledger(tmp_path)
    patients = {
        "=1+1": "'=1+1",
        "@x": "'@x",
        "a;=b": "a;'=b",
        "0042": "'0042",
        "1-2": "'1-2",
        'Ø,"x"': 'Ø,"x"',
        "47": "47",
    }
    for patient in patients:
        store(ledger, patient=patient, positive=["macula"])
    printed = cli("results", "--csv", *options, "--state", tmp_path).stdout
    rows = list(csv.DictReader(io.StringIO(printed.removeprefix("\ufeff"))))
    assert printed.startswith("\ufeff") and {row["patient"] for row in rows} == set(patients.values())
    assert rows[0]["outcome"] == "refer" and (options or rows[0]["macula_positive"] == "1")
