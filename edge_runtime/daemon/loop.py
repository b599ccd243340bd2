"""A thread that repeats one step, and outlives whatever goes wrong in it."""

import logging
import threading
from collections.abc import Callable

from edge_runtime.daemon.logs import describe

log = logging.getLogger(__name__)

AFTER_AN_ERROR = 1.0


class Loop(threading.Thread):
    def __init__(
        self, name: str, step: Callable[[], float], wake: threading.Event, on_error: Callable[[Exception], None]
    ) -> None:
        """`step` returns the seconds to wait before the next; `wake` cuts the wait short."""
        super().__init__(name=name, daemon=True)  # one that hangs on a dead share must not keep the process
        self._step, self._wake, self._on_error = step, wake, on_error
        self._stopping = threading.Event()
        self.problem: str | None = None

    def run(self) -> None:
        while True:
            self._wake.clear()
            if self._stopping.is_set():
                return
            try:
                pause, self.problem = self._step(), None
            except Exception as error:
                problem = f"{self.name} fails with {describe(error)}."
                if problem != self.problem:
                    log.exception("%s", problem)
                self.problem = problem
                self._on_error(error)
                self._stopping.wait(AFTER_AN_ERROR)
            else:
                if pause:
                    self._wake.wait(pause)

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
