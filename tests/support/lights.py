"""Lights at the far end of pseudo-terminals."""

import os
import select
import threading
import time
import tty

from firmware_bridge.micropython.panel import Panel


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        threading.Event().wait(0.005)


class Device:
    """Plugged in at `link`, as udev would link it. It is another pseudo-terminal each time."""

    def __init__(self, link):
        self.link, self._thread = link, None

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.node = os.ttyname(self._slave)
        self.power_on()
        self._unplugged = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self.link.symlink_to(self.node)

    def unplug(self):
        if self._thread:
            self.link.unlink()
            self._unplugged.set()
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)
            self._thread = None

    def send(self, data):
        os.write(self._master, data)

    def _run(self):
        while not self._unplugged.is_set():
            readable = select.select([self._master], [], [], 0.01)[0]
            self.receive(os.read(self._master, 4096) if readable else b"")


class FakeTower(Device):
    """`lit` maps each output that is not off to "on" or "blink"."""

    def power_on(self):
        self.lit = {}

    def receive(self, data):
        for byte in data:
            output = {1: "red", 2: "yellow", 4: "green", 8: "buzzer"}[byte & 15]
            lit = {**self.lit, output: {1: "on", 2: None, 4: "blink"}[byte >> 4]}
            self.lit = {name: mode for name, mode in lit.items() if mode}


class FakeBoard(Device):
    """Runs the reference firmware's logic, 10 ms to a step. `heard` is all that the host sent."""

    def power_on(self):
        self.panel, self.contact, self.heard = Panel(), False, b""

    def receive(self, data):
        self.heard += data
        self.send(self.panel.step(10, data, self.contact))
