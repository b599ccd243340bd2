"""The daemon's life from start to stop."""

import threading

from edge_runtime.daemon.service import Daemon
from edge_runtime.ledger.database import keep_aside_if_damaged
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.state import StateFolder
from edge_runtime.settings.model import Settings


def run_daemon(settings: Settings, stopping: threading.Event, started: float) -> None:
    """Runs until `stopping` is set. Raises SettingsError, StateError or WorkerError."""
    state = StateFolder(settings.state)
    with state.claim():
        keep_aside_if_damaged(state)
        Daemon(settings, Ledger.create(state), stopping).run(started)
