"""The tower and LEDs, which keep their last state if nobody clears them."""

import os
import signal
import subprocess
import sys

import pytest

from firmware_bridge import Leds, State, clear
from tests.support.lights import FakeTower, eventually

DAEMON = """
import sys
from firmware_bridge import *
indicator = Indicator([Tower(sys.argv[1]), Leds(*sys.argv[2:])], hold_seconds=600)
indicator.show(State.GOOD)
indicator.start()
sys.stdin.read()
raise RuntimeError
"""


@pytest.fixture
def leds(tmp_path):
    folders = [tmp_path / "leds" / colour for colour in ("red", "yellow", "green")]
    for folder in folders:
        folder.mkdir(parents=True)
        for name, text in {"brightness": "0", "max_brightness": "255", "trigger": "heartbeat"}.items():
            (folder / name).write_text(text)
    return folders


def read(folders, name="brightness"):
    return [(folder / name).read_text() for folder in folders]


@pytest.mark.parametrize("end", ["exception", signal.SIGKILL, signal.SIGSTOP])
def test_green_does_not_outlive_the_daemon(tmp_path, leds, end):
    def green():
        return tower.lit == {"green": "on"} and read(leds) == ["0", "0", "255"]

    with FakeTower(tmp_path / "tower") as tower:
        arguments = [sys.executable, "-c", DAEMON, tower.link, *leds]
        with subprocess.Popen(arguments, stdin=subprocess.PIPE, start_new_session=True) as daemon:
            try:
                eventually(green)
                daemon.stdin.close() if end == "exception" else os.killpg(daemon.pid, end)
                eventually(lambda: tower.lit == {"red": "blink"})
                eventually(lambda: read(leds)[2] == "0" and read(leds, "trigger")[0] == "timer")
                if end == signal.SIGSTOP:
                    daemon.send_signal(signal.SIGCONT)
                    eventually(green)
            finally:
                daemon.kill()


def test_leds_are_taken_from_their_triggers_and_blink(leds):
    light = Leds(*leds)
    light.show(State.OFFLINE, 0)
    assert (read(leds), read(leds, "trigger")) == (["255", "0", "0"], ["none"] * 3)
    light.show(State.OFFLINE, 1)
    assert read(leds) == ["0", "0", "0"]


def test_one_led_can_show_every_state(leds):
    light, shown = Leds(*[leds[0]] * 3), []
    for beat in range(4):
        light.show(State.FAULT, beat)
        shown += read(leds[:1])
    assert shown == ["255", "255", "0", "0"]


def test_green_is_cleared_though_another_led_is_gone(leds):
    (leds[2] / "brightness").write_text("255")
    problems = clear([Leds(leds[0], leds[1].with_name("amber"), leds[2])])
    assert read(leds)[2] == "0"
    assert "There is no LED" in str(problems) and "green, red, yellow" in str(problems)


def test_without_the_timer_trigger_red_stays_lit_unless_it_would_read_as_good(leds):
    (leds[0] / "trigger").unlink()
    (leds[0] / "trigger").mkdir()  # refuses the write, as the kernel does
    clear([Leds(*leds)])
    assert read(leds) == ["255", "0", "0"]
    clear([Leds(*[leds[0]] * 3)])
    assert read(leds) == ["0", "0", "0"]
