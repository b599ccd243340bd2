"""The reference firmware's logic, on a simulated clock."""

import random

import pytest

from firmware_bridge import Reply, State, protocol
from firmware_bridge.micropython import panel
from firmware_bridge.protocol import LineReader, encode
from firmware_bridge.states import PATTERNS, lamp
from firmware_bridge.triggers import Dispatcher


class Bench:
    """A panel wired to a host, by a line that loses a share of what either sends."""

    def __init__(self, loss=0.0, reply=True):
        self.panel, self.acted, self.sent, self.now, self.lamps = panel.Panel(), [], [], 0, set()
        self.host = Dispatcher(lambda each: self.acted.append(each.action) or Reply(reply), lambda: self.now / 1000)
        self.loss, self.rng, self.pending = loss, random.Random(1), b""

    def run(self, ms, contact=False):
        for _ in range(ms // 10):
            if self.now % 1000 == 0:
                self.pending += encode(f"STATE ready {self.host.token}")
            output, self.pending = self.panel.step(10, self.pending, contact), b""
            self.now += 10
            self.lamps.add(self.panel.lamps)
            for text in LineReader().feed(output):
                self.sent.append(text)
                if self.rng.random() >= self.loss and (answer := self.host.answer(text)):
                    self.pending += encode(answer) if self.rng.random() >= self.loss else b""
        return self


def test_every_state_has_its_own_rhythm_and_only_good_is_green():
    assert len({rhythm for _, rhythm in PATTERNS.values()}) == len(State)
    assert [state for state, (colour, _) in PATTERNS.items() if colour == "green"] == [State.GOOD]


@pytest.mark.parametrize("state", State)
def test_the_firmware_blinks_as_the_host_does(state):
    board = panel.Panel()
    board.step(0, encode(f"STATE {state.value} 0123abcd"), False)
    for beat in range(10):
        assert board.lamps == tuple(filter(None, [lamp(state, beat)]))
        board.step(250, b"", False)


def test_both_ends_agree_on_the_protocol():
    assert (panel.VERSION, panel.MAX_LINE_BYTES) == (protocol.VERSION, protocol.MAX_LINE_BYTES)
    assert Bench().run(3000).sent == ["ALIVE 1"] * 3


def test_green_ends_when_the_host_falls_silent_or_talks_nonsense():
    board = panel.Panel()
    assert board.state == "fault"
    board.step(0, encode("STATE good 0123abcd"), False)
    board.step(2900, encode("STATE good 0123abcd").replace(b"0123", b"0124"), False)
    assert board.lamps == ("green",)
    board.step(200, b"", False)
    assert board.lamps == ("red",)
    board.step(0, encode("STATE splendid 0123abcd"), False)
    assert board.state == "fault"


def test_a_bouncing_press_screens_once_a_long_press_ends_the_visit_and_a_glitch_does_nothing():
    bench = Bench().run(100).run(10, True).run(500)
    assert bench.acted == []
    bench.run(10, True).run(10).run(200, True).run(10).run(10, True).run(500)
    assert bench.acted == ["screen"]
    assert bench.run(5000, True).run(500).acted == ["screen", "end"]
    assert ("red", "yellow") not in bench.lamps


def test_each_press_acts_once_on_a_lossy_line():
    bench = Bench(loss=0.25).run(100)
    for _ in range(40):
        bench.run(100, True).run(4000)
    assert len([text for text in bench.sent if text.startswith("SCREEN")]) > 50
    assert bench.acted == ["screen"] * 40


@pytest.mark.parametrize(("settings", "tries"), [({"loss": 1.0}, panel.TRIES), ({"reply": False}, 1)])
def test_a_press_that_is_refused_or_unanswered_shows_it(settings, tries):
    bench = Bench(**settings).run(100).run(100, True).run(10_000)
    assert len([text for text in bench.sent if text.startswith("SCREEN")]) == tries
    assert ("red", "yellow") in bench.lamps
    assert bench.panel.lamps != ("red", "yellow")
