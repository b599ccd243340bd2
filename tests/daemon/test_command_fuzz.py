import json
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edge_runtime.daemon.commands import MAX_WAITING, CommandQueue, Commands
from edge_runtime.daemon.room import Room
from edge_runtime.settings.model import Timing
from firmware_bridge import Indicator
from tests.support.stored import NOON, new_ledger

TEXT = st.text(st.characters(), max_size=6) | st.sampled_from(
    ["room", "4711", "../a.jpg", "a" * 300, "\ud800", "%", "~"]
)
VALUE = TEXT | st.none() | st.integers() | st.floats() | st.lists(st.integers(), max_size=1)
COMMAND = st.fixed_dictionaries(
    {"id": VALUE, "action": st.sampled_from(["screen", "start", "end", "assign"])},
    optional=dict.fromkeys(("camera", "patient", "file", "capture"), VALUE),
)


@pytest.fixture
def queue(tmp_path):
    room = Room(Indicator([]))
    room.folder = SimpleNamespace(
        folder=tmp_path,
        scanner=SimpleNamespace(problem=None),
        waiting=SimpleNamespace(depth=0),
        catch_up=lambda *_: None,
    )
    commands, replies = Commands(new_ledger(tmp_path / "state"), {"room": room}, Timing(), lambda: NOON), []
    return CommandQueue(commands, replies.append, lambda: NOON), replies


@settings(max_examples=300, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(COMMAND.map(lambda each: json.dumps(each).encode()) | st.binary(min_size=1, max_size=20))
def test_anything_gets_exactly_one_reply_that_can_be_sent(queue, payload):
    commands, replies = queue
    replies.clear()
    commands.receive(payload)
    commands.step()
    (reply,) = json.loads(json.dumps(replies))
    assert reply["ok"] or reply["reason"] != "failed"


def test_a_flood_is_refused_at_once(queue):
    commands, replies = queue
    for number in range(MAX_WAITING + 2):
        commands.receive(json.dumps({"id": number, "action": "screen"}).encode())
    assert [each["reason"] for each in replies] == ["busy"] * 2
