"""A new bundle on trial, in a worker of its own, while the old one goes on screening."""

from collections import deque
from dataclasses import dataclass

from edge_runtime.bundles.activation import Progress
from edge_runtime.bundles.archive import BundleError
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.daemon.messages import WorkerError
from edge_runtime.daemon.process import Worker, WorkerLost
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.record import Record
from edge_runtime.sources.folder import Arrival
from edge_runtime.updates.offers import Offer

WAITING_PHOTOGRAPHS = 4  # the shadow skips those that it cannot keep up with


@dataclass
class Trial:
    """Its methods raise BundleError."""

    offer: Offer
    manifest: Manifest
    progress: Progress
    worker: Worker

    def __post_init__(self) -> None:
        self.waiting: deque[tuple[Arrival, Record]] = deque(maxlen=WAITING_PHOTOGRAPHS)
        self.agreed: list[bool] = []

    def start(self) -> None:
        """Builds the engines, which have to give the known answers, and screens one whole photograph."""
        try:
            self.worker.start()
        except WorkerError as error:
            raise BundleError(str(error).rstrip(".")) from None
        if self._screen(PHOTOGRAPH.read_bytes(), next(iter(self.worker.settings.cameras)))["outcome"] == "rejected":
            raise BundleError("it takes a test photograph for no fundus")

    def shadow(self) -> None:
        while self.waiting:
            arrival, record = self.waiting.popleft()
            self.agreed.append(self._screen(arrival.data or b"", arrival.camera)["outcome"] == record["outcome"])

    def _screen(self, data: bytes, camera: str) -> Record:
        try:
            self.worker.read(data, "photograph", camera, None)
            record = self.worker.screen(0, camera, None).record
        except WorkerLost as error:
            raise BundleError(f"its engine {error} on a photograph") from None
        if record["outcome"] == "failed":
            raise BundleError(f"it fails on a photograph. {record['detail']}".rstrip("."))
        return record
