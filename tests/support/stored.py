"""Records made up for tests of what comes after screening."""

import uuid

from edge_runtime.ledger.captures import Entry
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.outbox import Subscription
from edge_runtime.ledger.records import timestamp
from edge_runtime.ledger.state import StateFolder

FINDINGS = ("glaucoma", "retinopathy", "macula")
NOON = 1_800_000_000.0


def record(eye="left", positive=(), ungradable=(), vcdr=0.4, quality=0.9, **changes):
    def finding(name):
        if name in ungradable:
            return {"gradable": False, "score": None, "threshold": 0.5, "positive": None}
        return {
            "gradable": True,
            "score": 0.9 if name in positive else 0.1,
            "threshold": 0.5,
            "positive": name in positive,
        }

    return {
        "schema": 1,
        "id": uuid.uuid4().hex,
        "file": "Doe_Jane.jpg",
        "camera": "room",
        "patient": "4711",
        "eye": eye,
        "eye_conflict": False,
        "taken": None,
        "outcome": "refer" if positive else "retake" if ungradable else "no_referral",
        "reasons": ["out_of_focus"] if ungradable else [],
        "detail": None,
        "field": {"x": 700.0, "y": 700.0, "radius": 690.0},
        "anatomy": {"disc": None, "fovea": None, "vcdr": None if "glaucoma" in ungradable else vcdr},
        "quality": {"score": quality},
        "findings": {name: finding(name) for name in FINDINGS},
        "bundle": "reference-1",
        "engine": "openvino",
        "calibration": None,
        "received": timestamp(NOON),
        "backlog": False,
        "required": list(FINDINGS),
        "visit": None,
        "held": None,
        "corrects": None,
        "corrected_by": None,
        **changes,
    }


def new_ledger(folder, **sinks):
    """With one sink, `mqtt`, unless others are given as Subscriptions."""
    state = StateFolder(folder)
    with state.claim():
        ledger = Ledger.create(state)
    ledger.outbox.subscribe(sinks or {"mqtt": Subscription()})
    return ledger


def store(ledger, made=NOON, now=None, **changes):
    made_up = record(**changes)
    return ledger.store(Entry(made_up, made_up["id"], made_up["patient"], made, None), now or made)
