import json
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from edge_runtime.ledger.outbox import Depth
from edge_runtime.sinks.courier import Courier
from edge_runtime.sinks.sink import Permanent, Retryable
from tests.support.stored import NOON, new_ledger, store

FATES = st.sampled_from(["take", "busy", "never", "down", "answer lost"])


class Receiver:
    def __init__(self):
        self.fates, self.results, self.visits = [], {}, {}

    def deliver(self, messages):
        for message in messages:
            fate, content = self.fates.pop() if self.fates else "take", json.loads(message.body)
            if fate in ("take", "answer lost"):
                if message.kind == "result":
                    assert self.results.setdefault(message.id, content) == content
                else:
                    self.visits[content["id"]] = content  # as FHIR does: the last to arrive stands
            if fate in ("down", "answer lost"):
                raise Retryable(fate)
            yield {"busy": Retryable(fate), "never": Permanent(fate)}.get(fate)


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(["A", "B", "move", "close"]) | st.lists(FATES, max_size=4), max_size=16))
def test_whatever_the_receiver_does_it_ends_with_every_result_and_each_visits_last_revision(steps):
    with tempfile.TemporaryDirectory() as folder:
        ledger, receiver, stored, latest = new_ledger(Path(folder)), Receiver(), set(), None
        ledger.database.execute("PRAGMA synchronous = OFF")
        courier = Courier("mqtt", receiver, ledger.outbox)
        for now, step in enumerate([*steps, "close"], int(NOON)):
            if isinstance(step, list):
                receiver.fates = list(step)
                courier.step()
            elif step == "close":
                with ledger.database.transaction():
                    ledger.visits.close_overdue(now, 0)
            elif step != "move" or latest:
                latest = (
                    ledger.assign(latest["id"], f"C{now}", now) if step == "move" else store(ledger, now, patient=step)
                )
                stored.add(latest["id"])
        receiver.fates = []
        ledger.outbox.retry_set_aside()
        courier.step()
        assert ledger.outbox.depths()["mqtt"] == Depth(0, 0)
        assert receiver.results.keys() == stored
        assert receiver.visits == {each["id"]: each for each in ledger.visits.latest()}
