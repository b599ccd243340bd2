import threading

import pytest

from firmware_bridge import Controller, Indicator, Reply, State, Tower, clear
from firmware_bridge.indicator import HOLD_SECONDS, MAX_WORKING_SECONDS
from firmware_bridge.port import Port
from firmware_bridge.protocol import LineReader, encode
from tests.support.lights import FakeBoard, FakeTower, eventually

GREEN, FAULT = {"green": "on"}, {"red": "blink"}


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def tower(tmp_path):
    with FakeTower(tmp_path / "tower") as device:
        yield device


@pytest.fixture
def board(tmp_path):
    with FakeBoard(tmp_path / "board") as device:
        yield device


@pytest.mark.parametrize("shown", [State.GOOD, State.RETAKE, State.FAULT])
def test_a_captures_colour_expires(clock, shown):
    indicator = Indicator([], clock=clock)
    indicator.show(shown)
    indicator.set_condition(State.OFFLINE)
    clock.now = HOLD_SECONDS - 1
    assert indicator.state is shown
    clock.now += 2
    assert indicator.state is State.OFFLINE


def test_work_that_never_ends_is_a_fault(clock):
    indicator = Indicator([], clock=clock)
    indicator.set_condition(State.READY)
    indicator.show(State.WORKING)
    clock.now = 10 * MAX_WORKING_SECONDS
    assert indicator.state is State.FAULT
    indicator.dismiss()
    assert indicator.state is State.READY


def test_a_new_fault_ends_green_but_a_standing_one_does_not_hide_later_captures(clock):
    indicator = Indicator([], clock=clock)
    indicator.show(State.GOOD)
    indicator.set_condition(State.FAULT)
    assert indicator.state is State.FAULT
    indicator.show(State.GOOD)
    indicator.set_condition(State.FAULT)
    assert indicator.state is State.GOOD


def test_the_tower_follows_expires_and_ends_on_a_fault(tower, clock):
    tower.lit = {"buzzer": "on", "red": "blink"}
    with Indicator([Tower(tower.link)], clock=clock) as indicator:
        indicator.set_condition(State.READY)
        indicator.show(State.GOOD)
        eventually(lambda: tower.lit == GREEN)
        clock.now += HOLD_SECONDS
        eventually(lambda: tower.lit == {"yellow": "on"})
        eventually(lambda: tower.lit == {})
        indicator.show(State.GOOD)
        eventually(lambda: tower.lit == GREEN)
    eventually(lambda: tower.lit == FAULT)


def test_lights_that_were_unplugged_are_reported_reopened_and_told_the_state(tower, board, clock):
    acted = []
    lights = [Tower(tower.link), Controller(board.link, lambda each: acted.append(each) or Reply())]
    with Indicator(lights, clock=clock) as indicator:
        indicator.show(State.GOOD)
        eventually(lambda: tower.lit == GREEN and board.panel.state == "good")
        tower.unplug()
        board.unplug()
        eventually(lambda: sum("is missing" in each for each in indicator.problems.values()) == 2)
        board.plug()  # in the other order, so that each may get the other's number
        tower.plug()
        eventually(lambda: tower.lit == GREEN and board.panel.state == "good" and not indicator.problems)
        board.panel.request("START", "4711")
        eventually(lambda: b"$OK " in board.heard)
    assert [(each.action, each.patient) for each in acted] == [("start", "4711")]
    eventually(lambda: b"$STATE fault" in board.heard)


def test_an_adapter_named_by_its_number_is_found_again_under_another(tower, tmp_path):
    port, first = Port(tower.node, 9600, stable_names=tmp_path), tower.node
    port.open()
    tower.unplug()
    tower.plug()  # the open port keeps the first number taken
    assert tower.node != first
    with pytest.raises(OSError, match="replaced"):
        port.open()
    port.close()
    port.open().write(b"\x14")
    eventually(lambda: tower.lit == GREEN)
    port.close()


def test_a_command_repeated_on_the_wire_acts_once_and_is_answered_twice(board):
    acted = []
    with Indicator([Controller(board.link, lambda each: acted.append(each.action) or Reply())]):
        eventually(lambda: LineReader().feed(board.heard))
        token = LineReader().feed(board.heard)[0].split()[2]
        board.send(b"\xfe" * 2000 + b"\n" + encode(f"END {token} 7") * 2)
        eventually(lambda: LineReader().feed(board.heard).count("OK 7") == 2)
    assert acted == ["end"]


def test_the_heartbeat_goes_on_while_a_handler_is_stuck(board):
    entered, release = threading.Event(), threading.Event()

    def stuck(_):
        entered.set()
        return Reply(release.wait(60))

    with Indicator([Controller(board.link, stuck)]):
        eventually(lambda: board.panel.state == "working")
        board.contact = True
        assert entered.wait(60)
        beats = board.heard.count(b"$STATE")
        eventually(lambda: board.heard.count(b"$STATE") > beats)
        release.set()
        eventually(lambda: b"$OK " in board.heard)


def test_a_silent_board_and_one_of_another_version_are_reported(board, clock):
    board.panel.step = lambda *_: b""
    light = Controller(board.link, clock=clock)
    with Indicator([light]) as indicator:
        eventually(lambda: board.heard)
        clock.now = 4
        eventually(lambda: "no heartbeat" in indicator.problems.get(light.name, ""))
        board.send(encode("ALIVE 2"))
        eventually(lambda: "another protocol" in indicator.problems.get(light.name, ""))
        board.send(encode("ALIVE 1"))
        eventually(lambda: not indicator.problems)


def test_a_light_that_hangs_or_raises_holds_up_neither_the_caller_nor_the_others(tower, tmp_path):
    release = threading.Event()
    hung, broken = Controller(tmp_path / "hung"), Controller(tmp_path / "broken")
    hung.show, broken.show = lambda *_: release.wait(), lambda *_: 1 / 0
    with Indicator([hung, broken, Tower(tower.link)]) as indicator:
        indicator.show(State.GOOD)
        eventually(lambda: tower.lit == GREEN and broken.name in indicator.problems)
        release.set()


def test_a_second_program_cannot_drive_a_tower_in_use(tower, clock):
    with Indicator([Tower(tower.link)], clock=clock) as first:
        first.show(State.GOOD)
        eventually(lambda: tower.lit == GREEN)
        with Indicator([Tower(tower.link)]) as second:
            eventually(lambda: "lock" in "".join(second.problems.values()))


def test_clear_reaches_the_lights_it_can_and_names_the_rest(tower, tmp_path):
    tower.lit = dict(GREEN)
    missing = Tower(tmp_path / "gone")
    assert list(clear([missing, Tower(tower.link)])) == [missing.name]
    eventually(lambda: tower.lit == FAULT)
