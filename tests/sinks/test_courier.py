import pytest

from edge_runtime.ledger.outbox import Depth
from edge_runtime.sinks import courier as couriers
from edge_runtime.sinks.courier import Courier
from edge_runtime.sinks.sink import Permanent, Retryable
from tests.support.stored import new_ledger, store


class Receiver:
    def __init__(self):
        self.taken, self.refuses, self.raises = [], {}, {}

    def deliver(self, messages):
        for message in messages:
            if message.id in self.raises:
                raise self.raises[message.id]
            if message.id not in self.refuses:
                self.taken.append(message.id)
            yield self.refuses.get(message.id)


@pytest.fixture
def scene(tmp_path):
    ledger, receiver = new_ledger(tmp_path), Receiver()
    ids = [store(ledger, patient=None)["id"] for _ in range(3)]
    return Courier("mqtt", receiver, ledger.outbox), receiver, ledger.outbox, ids


def test_an_outage_backs_off_and_keeps_what_was_not_acknowledged(scene):
    courier, receiver, outbox, ids = scene
    receiver.raises[ids[1]] = Retryable("down")
    pauses = [courier.step() for _ in range(12)]
    assert pauses[0] <= 1 < pauses[2] and 150 <= pauses[-1] <= 300
    assert (courier.problem, outbox.depths()["mqtt"]) == ("down", Depth(2, 0))
    courier.notify()
    assert not courier.wake.is_set()
    receiver.raises.clear()
    assert courier.step() == 0
    assert (receiver.taken, courier.problem) == (ids, None)


def test_a_message_refused_for_good_is_set_aside_until_it_is_retried(scene):
    courier, receiver, outbox, ids = scene
    receiver.refuses[ids[0]] = Permanent("no")
    courier.step(), courier.step()
    assert (receiver.taken, outbox.depths()["mqtt"]) == (ids[1:], Depth(0, 1))
    receiver.refuses.clear()
    assert outbox.retry_set_aside() == 1
    courier.step()
    assert (receiver.taken[-1], outbox.depths()["mqtt"]) == (ids[0], Depth(0, 0))


@pytest.mark.parametrize(("how", "error"), [("refuses", Retryable("stuck")), ("raises", KeyError("Doe"))])
def test_one_stuck_message_does_not_block_the_rest(scene, monkeypatch, how, error):
    courier, receiver, outbox, ids = scene
    monkeypatch.setattr(couriers, "BATCH", 1)
    getattr(receiver, how)[ids[0]] = error
    for _ in range(4):
        courier.step()
    assert (receiver.taken, outbox.depths()["mqtt"]) == (ids[1:], Depth(1, 0))
    assert "Doe" not in courier.problem
