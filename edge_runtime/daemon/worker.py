"""The process that decodes and screens. If a file crashes or hangs it, the daemon lives on and starts another."""

import logging
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path

import cv2

from edge_runtime.bundles.archive import REFERENCE_BUNDLE, BundleError, read_bundle
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.reader import Capture, read_captures
from edge_runtime.capture.twins import Twins
from edge_runtime.colour import CameraColour, load_calibration
from edge_runtime.daemon.logs import start_logging
from edge_runtime.daemon.messages import Colour, Loaded, Reading, Screened
from edge_runtime.engines.selection import EngineError, select_engine
from edge_runtime.ledger.state import StateFolder
from edge_runtime.pipeline import Camera, Pipeline, Result
from edge_runtime.record import Record
from edge_runtime.screening.screener import Policy, Screener
from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.model import Settings

log = logging.getLogger(__name__)


class Station:
    """The daemon calls `read` and then, unless it knows the capture, `screen`."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        bundle = read_bundle(settings.bundle or REFERENCE_BUNDLE)
        selection = select_engine(bundle, settings.engine, StateFolder(settings.state).cache)
        self.loaded = Loaded(bundle.manifest.id, selection.engine, selection.precision, selection.reason)
        self._pipeline = Pipeline(Screener(bundle.manifest, selection.runners), selection.engine)
        self._cameras: dict[str, Camera] = {}
        self._colours: dict[str, CameraColour] = {}
        for name, camera in settings.cameras.items():
            policy, choice = Policy(camera.required, camera.thresholds), camera.calibration
            try:
                policy.thresholds_for(bundle.manifest)
                profile = load_calibration(choice, bundle.manifest) if isinstance(choice, Path) else None
            except ValueError as error:
                raise SettingsError(f"cameras.{name}: {error}") from error
            self._cameras[name] = Camera(name, policy, profile)
        self._twins = {name: Twins() for name in settings.cameras}
        self._captures: list[Capture] = []
        self._unobserved: tuple[str, Capture, Result] | None = None
        self.take_over()

    def take_over(self) -> dict[str, Colour]:
        self._unobserved = None
        for name, camera in self._settings.cameras.items():
            folder = StateFolder(self._settings.state).calibration / name
            self._colours[name] = CameraColour(folder, automatic=camera.calibration == "auto")
        return self.colours()

    def read(self, file: bytes | Path, name: str, camera: str, pattern: str | None) -> list[Reading]:
        self._captures = []  # the last photograph's memory is free for this one
        captures = read_captures(file, name, self._pipeline.field_pixels, pattern)
        self._captures = list(map(self._twins[camera].unite, captures))
        return list(map(_reading, self._captures))

    def screen(self, index: int, camera: str, patient: str | None) -> Screened:
        capture = replace(self._captures[index], identity=replace(self._captures[index].identity, patient=patient))
        own = self._cameras[camera]
        profile = own.calibration or self._colours[camera].calibration(self._pipeline.screener.manifest)
        result = self._pipeline.process(capture, replace(own, calibration=profile))
        self._unobserved = (camera, capture, result)
        return self._screened(camera, result.record)

    def give_up(self, camera: str, name: str, reading: Reading, detail: str) -> Screened:
        """The record of a file that ended this process's predecessors. The file itself is not touched again."""
        capture = Capture(name, reading.identity, reading.digest, Rejected("damaged", detail), reading.row)
        return self._screened(camera, self._pipeline.failure(capture, self._cameras[camera], detail))

    def colours(self) -> dict[str, Colour]:
        if self._unobserved:
            camera, capture, result = self._unobserved
            self._colours[camera].observe(capture, result, self._pipeline.screener.manifest)
        self._captures, self._unobserved = [], None
        fixed = {name: camera.calibration.name for name, camera in self._cameras.items() if camera.calibration}
        return {name: Colour(fixed.get(name, each.summary), each.warnings) for name, each in self._colours.items()}

    def _screened(self, camera: str, record: Record) -> Screened:
        return Screened(
            record, list(self._cameras[camera].policy.required or self._pipeline.screener.manifest.findings)
        )


def _reading(capture: Capture) -> Reading:
    rejection = capture.content.reason if isinstance(capture.content, Rejected) else None
    return Reading(capture.identity, capture.digest, rejection, capture.companion, capture.row)


def _serve() -> None:
    """Answers on the connection that the command line names, until the daemon closes it."""
    for stop in (
        signal.SIGINT,
        signal.SIGTERM,
        signal.SIGHUP,
    ):  # these reach the whole group; the photograph in hand is finished
        signal.signal(stop, signal.SIG_IGN)
    start_logging()
    cv2.setNumThreads(1)
    connection = Connection(int(sys.argv[-1]))
    with suppress(EOFError, ConnectionError):
        settings: Settings = connection.recv()
        try:
            station = Station(settings)
        except (BundleError, EngineError, SettingsError) as error:
            connection.send(str(error))
            return
        connection.send(station.loaded)
        while True:
            method, arguments = connection.recv()
            # Ends a hung process even if its daemon has been killed meanwhile.
            signal.setitimer(signal.ITIMER_REAL, 2 * settings.timing.screening_seconds)
            answer = getattr(station, method)(*arguments)
            signal.setitimer(signal.ITIMER_REAL, 0)
            connection.send(answer)


def main() -> None:
    try:
        _serve()
    except Exception:
        log.exception("the worker failed")  # Python's own report could quote a file's name
        sys.exit(1)
