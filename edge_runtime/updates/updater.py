"""Takes an offered bundle through download, verification, known answers and shadow to the switch."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from edge_runtime.bundles.activation import Progress, Stage
from edge_runtime.bundles.archive import REFERENCE_BUNDLE, BundleError, read_bundle
from edge_runtime.daemon.messages import WorkerError
from edge_runtime.daemon.process import Worker
from edge_runtime.record import Record
from edge_runtime.settings.model import Settings
from edge_runtime.sources.folder import Arrival
from edge_runtime.updates.active import ActiveBundle
from edge_runtime.updates.announcement import Announcement
from edge_runtime.updates.offers import Offer, Offers
from edge_runtime.updates.store import Store, digest_of
from edge_runtime.updates.trial import Trial

log = logging.getLogger(__name__)

LOOK = 1.0  # seconds between looks for an offer
LONGEST_BACK_OFF = 300.0
_NO_DIGEST = "0" * 64

Swap = Callable[[Worker, Callable[[], None]], None]
"""Between two photographs, calls the function and then puts the started worker in place."""


class Updater:
    def __init__(self, settings: Settings, store: Store, active: ActiveBundle) -> None:
        self._settings, self._rules, self._store, self._active = settings, settings.updates, store, active
        self._tls = self._rules.tls_context() if self._rules.trusted_keys else None
        self.wake = threading.Event()
        self.offers = Offers(self._rules, store, self.wake)
        self._trial: Trial | None = None
        self._downloading: Progress | None = None
        self._tries, self._next_try = 0, 0.0

    @property
    def progress(self) -> Progress | None:
        trial = self._trial
        return trial.progress if trial else self._downloading or self._active.activation.last

    def observe(self, arrival: Arrival, record: Record) -> None:
        """Shows the shadow a photograph that the bundle in force has screened."""
        if (trial := self._trial) and record["field"] and arrival.data:
            trial.waiting.append((arrival, record))
            self.wake.set()

    def step(self, swap: Swap) -> float:
        offer = self.offers.next()
        if self._trial and (not offer or offer.request != self._trial.offer.request):
            self.stop()  # it has been withdrawn, or another goes first
        if not offer or (self._downloading and offer.request != self._downloading.request):
            self._downloading, self._tries, self._next_try = None, 0, 0.0
        if offer:
            try:
                if self._advance(offer, swap):
                    offer.done()
            except BundleError as error:
                self._refuse(offer, error.cause)
        return LOOK

    def stop(self) -> None:
        trial, self._trial = self._trial, None
        if trial:
            trial.worker.stop()

    def _advance(self, offer: Offer, swap: Swap) -> bool:
        """True once the offer is dealt with."""
        source, now = offer.source, self._active.activation
        if self._trial:
            return self._judge(self._trial, swap)
        if now.last and now.last.request == offer.request:  # before a restart
            return True
        if source is None or (isinstance(source, Announcement) and source.action == "rollback"):
            if source is None or (now.current and now.current.sha256 == source.sha256):
                self._roll_back(offer, swap)
            return True
        if isinstance(source, Announcement) and now.current and now.current.sha256 == source.sha256:
            return self._already_running(offer)
        sha256 = self._fetch(offer, source) if isinstance(source, Announcement) else self._copy(source)
        if sha256 is None:
            return False
        if now.current and now.current.sha256 == sha256:
            return self._already_running(offer)
        return self._begin(offer, sha256, swap)

    def _already_running(self, offer: Offer) -> bool:
        now = self._active.activation
        assert now.current
        if offer.is_asked_for or isinstance(offer.source, Announcement):
            stage: Stage = "probation" if now.probation else "installed"
            self._active.note(Progress(**now.current.model_dump(), stage=stage, request=offer.request))
        return True

    def _copy(self, file: Path) -> str:
        self._check_size(file.stat().st_size)
        return self._store.take(file)

    def _fetch(self, offer: Offer, announced: Announcement) -> str | None:
        from edge_runtime.bundles.signature import read_trusted
        from edge_runtime.updates.download import Interrupted, download

        if not (self._tls and read_trusted(self._rules.trusted_keys)):
            raise BundleError("no key is trusted, so nothing is fetched; put a public key in updates.trusted_keys")
        self._check_size(announced.size)
        if time.monotonic() < self._next_try:
            return None
        partial = self._store.partial(announced.sha256)
        self._tidy(announced.sha256)
        progress = Progress(sha256=announced.sha256, stage="downloading", request=offer.request)
        self._downloading, is_resumed = self._downloading or progress, partial.exists()
        try:
            download(
                announced.url or "", announced.size, partial, self._tls, lambda: self.offers.announcement == announced
            )
        except Interrupted as error:
            self._downloading = progress.model_copy(update={"detail": f"The download is tried again, as {error}."})
            self._tries += 1
            self._next_try = time.monotonic() + min(2.0 ** min(self._tries - 1, 16), LONGEST_BACK_OFF)
            return None
        if digest_of(partial) != announced.sha256:
            partial.unlink()
            if is_resumed:  # a power cut can leave rubbish in the part that was kept
                return None
            raise BundleError("the download does not have the SHA-256 that was announced")
        self._store.state.adopt(partial, self._store.path(announced.sha256))
        return announced.sha256

    def _tidy(self, *also_kept: str) -> None:
        now = self._active.activation
        self._store.tidy(now.current, now.previous, *also_kept)

    def _check_size(self, size: int) -> None:
        if size > self._rules.max_megabytes << 20:
            raise BundleError(f"it is larger than updates.max_megabytes, which is {self._rules.max_megabytes}")

    def _begin(self, offer: Offer, sha256: str, swap: Swap) -> bool:
        self._downloading = Progress(sha256=sha256, stage="checking", request=offer.request)
        manifest, now = self._active.verified(self._store.path(sha256)), self._active.activation
        progress = self._downloading = self._downloading.model_copy(update={"bundle": manifest.id})
        is_left_over = isinstance(offer.source, Path) and not offer.is_asked_for
        if is_left_over and manifest.version <= now.highest.get(manifest.name, 0):
            self._tidy()
            return True  # a drop folder keeps the files of earlier updates
        now.admit(manifest, read_bundle(self._settings.bundle or REFERENCE_BUNDLE).manifest)
        trial = self._trial = Trial(offer, manifest, progress, self._active.worker_of(sha256))
        trial.start()
        return self._judge(trial, swap)

    def _judge(self, trial: Trial, swap: Swap) -> bool:
        trial.shadow()
        seen, wanted = len(trial.agreed), self._rules.shadow_captures
        agreement = round(fmean(trial.agreed), 4) if seen else None
        changes = {"stage": "shadow", "agreement": agreement, "detail": f"{seen} of {wanted} captures compared."}
        trial.progress = trial.progress.model_copy(update=changes if wanted else {})
        if seen < wanted:
            return False
        if agreement is not None and agreement < self._rules.min_agreement:
            raise BundleError(f"in shadow it gave the same outcome for only {agreement:.0%} of {seen} captures")
        probation = self._rules.probation_captures
        swap(
            trial.worker,
            lambda: self._active.change(lambda now: now.switched(trial.manifest, trial.progress, probation)),
        )
        self._trial = self._downloading = None
        log.info("switched to bundle %s", trial.manifest.id)
        self._tidy()
        return True

    def _roll_back(self, offer: Offer, swap: Swap) -> None:
        now = self._active.activation
        if not now.current:
            raise BundleError("no pushed bundle is running, so there is none to leave")
        if now.previous:
            self._active.verified(self._store.path(now.previous.sha256))
        worker = self._active.worker_for(now.rolled_back(""))

        def commit() -> None:
            if self._active.activation.current != now.current:
                raise BundleError("it has rolled back by itself meanwhile")
            self._active.roll_back("It was asked to.", offer.request)

        try:
            worker.start()
            swap(worker, commit)
        except Exception as error:
            worker.stop()
            raise (
                BundleError(f"the bundle before cannot run: {error}") if isinstance(error, WorkerError) else error
            ) from None

    def _refuse(self, offer: Offer, cause: str) -> None:
        log.warning("an update is refused: %s", cause)
        sha256 = offer.source.sha256 if isinstance(offer.source, Announcement) else _NO_DIGEST
        begun = self._trial.progress if self._trial else self._downloading
        progress = begun or Progress(sha256=sha256, stage="refused", request=offer.request)
        self._active.note(progress.model_copy(update={"stage": "refused", "detail": f"{cause[0].upper()}{cause[1:]}."}))
        self.stop()
        self._downloading = None
        self._tidy()
        offer.done()
