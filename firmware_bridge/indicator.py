"""Holds the state, and keeps every light showing it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from firmware_bridge.guard import Guard
from firmware_bridge.light import Light, explain
from firmware_bridge.states import BEAT_SECONDS, State

log = logging.getLogger(__name__)

HOLD_SECONDS = 15.0
MAX_WORKING_SECONDS = 60.0
REOPEN_SECONDS = 1.0
_STOP_SECONDS = 3.0


class Indicator:
    """Any thread may call it. Each light has a thread of its own, so none can block the caller or another light."""

    def __init__(
        self, lights: Iterable[Light], hold_seconds: float = HOLD_SECONDS, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._hold_seconds, self._clock = hold_seconds, clock
        self._condition = State.WORKING  # starting up
        self._capture: tuple[State, float] | None = None
        self._stopping = threading.Event()
        self._drivers = [_Driver(light, lambda: self.state, self._stopping) for light in lights]

    def __enter__(self) -> "Indicator":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        for driver in self._drivers:
            driver.start()

    def stop(self) -> None:
        """Leaves every light showing a fault: nothing is screened any more."""
        self._stopping.set()
        self._wake()
        for driver in self._drivers:
            if driver.is_alive():
                driver.join(_STOP_SECONDS)

    def set_condition(self, state: State) -> None:
        """READY, OFFLINE or FAULT: what is shown between captures. A new fault also ends a capture's green."""
        if state is not self._condition:
            self._condition = state
            if state is State.FAULT and self.state is State.GOOD:
                self._capture = None
            self._wake()

    def show(self, state: State) -> None:
        """WORKING, then GOOD, RETAKE or FAULT: the latest capture."""
        self._capture = (state, self._clock())
        self._wake()

    def dismiss(self) -> None:
        self._capture = None
        self._wake()

    @property
    def state(self) -> State:
        if capture := self._capture:
            state, age = capture[0], self._clock() - capture[1]
            if state is State.WORKING:
                return state if age < MAX_WORKING_SECONDS else State.FAULT
            if age < self._hold_seconds:
                return state
        return self._condition

    @property
    def problems(self) -> dict[str, str]:
        """A sentence for each light that is not working, by its name."""
        return {driver.light.name: problem for driver in self._drivers if (problem := driver.problem)}

    def _wake(self) -> None:
        for driver in self._drivers:
            driver.changed.set()


class _Driver(threading.Thread):
    def __init__(self, light: Light, state: Callable[[], State], stopping: threading.Event) -> None:
        super().__init__(name="light", daemon=True)
        self.light, self._state, self._stopping = light, state, stopping
        self.changed = threading.Event()
        self.problem: str | None = None
        self._guard = Guard()

    def run(self) -> None:
        shown, beat, opened = None, 0, False
        while not self._stopping.is_set():
            state = self._state()
            if state is not shown:
                shown, beat = state, 0
            opened = self._show(state, beat)
            if not opened:
                self._stopping.wait(REOPEN_SECONDS)
            elif self.changed.wait(BEAT_SECONDS):
                self.changed.clear()
            else:
                beat += 1
        with suppress(OSError):
            if opened:  # or else it may be another daemon's
                self.light.fail_safe()
        self.light.close()
        self._guard.stop()

    def _show(self, state: State, beat: int) -> bool:
        try:
            if self.light.guard_arguments:
                self._guard.reassure(self.light.guard_arguments)  # first, so that green is never lit unguarded
            self.light.show(state, beat)
        except Exception as error:
            self.light.close()
            self._report(explain(self.light, error))
            return False
        self._report(self.light.problem)
        return True

    def _report(self, problem: str | None) -> None:
        if problem != self.problem:
            log.log(logging.WARNING if problem else logging.INFO, "%s", problem or f"{self.light.name} works again")
        self.problem = problem
