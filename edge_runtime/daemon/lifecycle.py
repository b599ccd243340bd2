"""The daemon's life from start to stop, with a fresh start inside the same process for each reload."""

import logging
import signal
import threading
import time
from collections.abc import Callable

from edge_runtime.daemon.messages import WorkerError
from edge_runtime.daemon.service import Daemon
from edge_runtime.daemon.systemd import notify
from edge_runtime.ledger.database import keep_aside_if_damaged
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.state import StateFolder
from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.model import Settings

log = logging.getLogger(__name__)

_KEPT = "The new settings cannot be used, so the old ones hold. `fundus-edge doctor` and the log name the mistake."


class Life:
    def __init__(self, settings: Settings, load: Callable[[], Settings]) -> None:
        """`load` reads the settings again. Call this on the main thread, as it takes over the signals."""
        self._settings, self._load = settings, load
        self._ending, self._is_stopping = threading.Event(), False
        self._reloaded: Settings | None = None
        self._daemon: Daemon | None = None
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self._stop)
        signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=self._reload, daemon=True).start())

    def run(self, started: float) -> None:
        """Raises SettingsError, StateError or WorkerError."""
        state, working, notices = StateFolder(self._settings.state), None, list[str]()
        with state.claim():
            keep_aside_if_damaged(state)
            ledger = Ledger.create(state)
            while not self._is_stopping:
                try:
                    self._daemon = Daemon(self._settings, ledger, self._ending)
                    self._daemon.notices += notices
                    self._daemon.run(started)
                except (SettingsError, WorkerError) as error:
                    if working is None:
                        raise
                    log.error("%s", error)
                    self._settings, working, notices = working, None, [_KEPT]
                    continue
                self._ending.clear()
                working, self._settings, notices, started = (
                    self._settings,
                    self._reloaded or self._settings,
                    [],
                    time.time(),
                )

    def _stop(self, *_: object) -> None:
        notify("STOPPING=1")
        self._is_stopping = True
        self._ending.set()

    def _reload(self) -> None:
        try:
            reloaded = self._load()
            if reloaded.state != self._settings.state:
                raise SettingsError("state: this takes a restart, not a reload.")
        except SettingsError as error:
            log.error("%s", error)
            if self._daemon and _KEPT not in self._daemon.notices:
                self._daemon.notices.append(_KEPT)
            return
        log.info("reloading the settings")
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        self._reloaded = reloaded
        self._ending.set()
