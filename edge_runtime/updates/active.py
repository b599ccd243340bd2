"""The bundle in force, its probation, and the way back. Any thread may call it."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path

from edge_runtime.bundles.activation import UNCLEAN_STARTS, Activation, Progress
from edge_runtime.bundles.archive import BundleError, read_bundle
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.daemon.process import Worker
from edge_runtime.settings.model import Settings
from edge_runtime.updates.store import Store

log = logging.getLogger(__name__)


class ActiveBundle:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store, self._lock = settings, store, threading.RLock()
        self.activation = store.read()

    def first_worker(self) -> Worker:
        """For the daemon's start. A pushed bundle is verified again, since its key may have been withdrawn."""
        if self.activation.probation and self.activation.starts >= UNCLEAN_STARTS:
            self.roll_back(f"The daemon ended abruptly {UNCLEAN_STARTS} times in a row.")
        while current := self.activation.current:
            try:
                self.verified(self._store.path(current.sha256))
                break
            except BundleError as error:
                self.roll_back(f"{current.bundle} may no longer run: {error.cause}.")
        self._on_probation(lambda now: now.model_copy(update={"starts": now.starts + 1}))
        return self.worker_for(self.activation)

    def worker_for(self, activation: Activation) -> Worker:
        return self.worker_of(activation.current.sha256) if activation.current else Worker(self._settings)

    def worker_of(self, sha256: str) -> Worker:
        return Worker(self._settings.model_copy(update={"bundle": self._store.path(sha256)}))

    def verified(self, path: Path) -> Manifest:
        from edge_runtime.bundles.signature import read_trusted, vouch

        return read_bundle(path, partial(vouch, read_trusted(self._settings.updates.trusted_keys))).manifest

    def change(self, rule: Callable[[Activation], Activation]) -> None:
        """It holds from the moment that it is on the disk."""
        with self._lock:
            if (changed := rule(self.activation)) != self.activation:
                self._store.write(changed)
                self.activation = changed

    def note(self, progress: Progress) -> None:
        self.change(lambda now: now.model_copy(update={"last": progress}))

    def roll_back(self, detail: str, request: str | None = None) -> None:
        log.warning("rolling back: %s", detail)
        self.change(lambda now: now.rolled_back(detail, request))

    def survived_capture(self) -> None:
        self._on_probation(Activation.after_capture)

    def stopped_cleanly(self) -> None:
        self._on_probation(lambda now: now.model_copy(update={"starts": 0}))

    def instead(self, trouble: str) -> Worker | None:
        """On probation, trouble ends the bundle: this is a worker for the one before, not yet started."""
        with self._lock:
            if not self.activation.probation:
                return None
            self.roll_back(f"On probation: {trouble}")
            return self.first_worker()

    def _on_probation(self, rule: Callable[[Activation], Activation]) -> None:
        self.change(lambda now: rule(now) if now.probation else now)
