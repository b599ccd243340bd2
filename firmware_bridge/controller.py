"""The host's end of the line to a microcontroller with lamps and a button."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

import serial

from firmware_bridge.diagnosis import diagnose_port
from firmware_bridge.port import WRITE_SECONDS, Port
from firmware_bridge.protocol import BAUD, HEARTBEAT_SECONDS, SILENCE_SECONDS, VERSION, LineReader, encode
from firmware_bridge.states import State
from firmware_bridge.triggers import Dispatcher, Handler

_READ_BYTES = 1024
_PAUSE_SECONDS = 0.02  # between reads; USB ignores the baud rate, and a babbling board must not take a core


class Controller:
    """A light that also brings triggers. Without `on_trigger`, each is refused as unsupported."""

    guard_arguments = ()

    def __init__(
        self,
        path: str | Path,
        on_trigger: Handler | None = None,
        baud: int = BAUD,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name, self._port, self._clock = f"controller {path}", Port(path, baud), clock
        self._dispatcher = Dispatcher(on_trigger, clock)
        self._writing, self._dispatching = threading.Lock(), threading.Lock()
        self._listener: tuple[threading.Thread, serial.Serial, threading.Event] | None = None
        self._sent, self._sent_at = "", 0.0
        self._version, self._heard_at = str(VERSION), clock()

    @property
    def problem(self) -> str | None:
        if self._clock() - self._heard_at > SILENCE_SECONDS:
            return f"{self.name} sends no heartbeat. Check its firmware and the baud rate."
        if self._version != str(VERSION):
            return f"{self.name} speaks another protocol than version {VERSION}. Load this release's firmware."
        return None

    def show(self, state: State, beat: int) -> None:
        line = self._port.open()
        if self._listener is None:
            closed, self._heard_at = threading.Event(), self._clock()
            thread = threading.Thread(target=self._listen, args=(line, closed), name="serial-triggers", daemon=True)
            self._listener = (thread, line, closed)
            thread.start()
        elif not self._listener[0].is_alive():
            raise OSError("the line was cut")
        text = f"STATE {state.value} {self._dispatcher.token}"
        if text != self._sent or self._clock() - self._sent_at >= HEARTBEAT_SECONDS:
            self._send(line, text)
            self._sent, self._sent_at = text, self._clock()

    def fail_safe(self) -> None:
        self._send(self._port.open(exclusive=False), f"STATE {State.FAULT.value} {self._dispatcher.token}")

    def close(self) -> None:
        if self._listener is not None:
            thread, line, closed = self._listener
            closed.set()
            line.cancel_read()
            thread.join(WRITE_SECONDS)
        with self._writing:
            self._port.close()
        self._listener, self._sent = None, ""

    def diagnose(self) -> str | None:
        return diagnose_port(self._port.path)

    def _send(self, line: serial.Serial, text: str) -> None:
        with self._writing:
            line.write(encode(text))

    def _listen(self, line: serial.Serial, closed: threading.Event) -> None:
        reader = LineReader()
        try:
            while not closed.wait(_PAUSE_SECONDS):
                data = line.read(1)
                for text in reader.feed(data + line.read(min(line.in_waiting, _READ_BYTES))):
                    self._receive(line, text)
        except OSError:
            return  # the next beat finds this thread gone, and reopens the port

    def _receive(self, line: serial.Serial, text: str) -> None:
        if text.startswith("ALIVE "):
            self._version, self._heard_at = text.removeprefix("ALIVE "), self._clock()
            return
        with self._dispatching:  # a slow handler may outlast its connection, and the retry arrive on the next
            answer = self._dispatcher.answer(text)
        if answer:
            self._send(line, answer)
