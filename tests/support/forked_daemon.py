"""Runs one life of the daemon in a fork for each line of input, which makes a life take a fraction of a second.

All is real but the worker, which screens inside the daemon's process, on engines that were loaded before the fork.
"""

import ctypes
import json
import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import cv2
import pydicom  # noqa: F401 (once, and not in each fork)

from edge_runtime.bundles import signature  # noqa: F401
from edge_runtime.bundles.archive import REFERENCE_BUNDLE, read_bundle
from edge_runtime.daemon import lifecycle, loop, process, service, worker
from edge_runtime.engines.selection import select_engine
from edge_runtime.settings.load import load_settings
from edge_runtime.sinks import courier, https  # noqa: F401
from edge_runtime.sources import folder
from edge_runtime.updates import updater
from edge_runtime.updates.store import Store


def _screen_in_this_process():
    cv2.setNumThreads(0)
    selection = select_engine(read_bundle(REFERENCE_BUNDLE), "onnxruntime")  # it has no threads for a fork to lose
    worker.select_engine = lambda *_: selection

    def start(self):
        self.station = worker.Station(self.settings)
        self.loaded = self.station.loaded
        return self.loaded

    process.Worker.start, process.Worker.is_alive = start, property(lambda self: self.loaded is not None)
    process.Worker._call = lambda self, method, *arguments: getattr(self.station, method)(*arguments)
    service.TICK = service.SHORTEST_TICK = loop.AFTER_AN_ERROR = folder.AFTER_AN_ERROR = 0.02
    courier.IDLE = updater.LOOK = 0.02
    service.DicomReceiver.start = lambda _: None


def _drive(life, order):
    """Plays the camera that sends by DICOM and the administrator, then stops the daemon once it has nothing to do."""
    while not (life._daemon and life._daemon.desk and life._daemon.loops[-1].is_alive()):
        time.sleep(0.002)
    daemon = life._daemon
    if order["seconds"] is not None:
        threading.Timer(order["seconds"], os.kill, (os.getpid(), signal.SIGKILL)).start()
    unsent = list(Path(order["folder"], "unsent").iterdir())
    while True:
        for path in unsent:
            with suppress(OSError), path.open("rb") as file:
                if path.suffix == ".dcm":
                    daemon._receive(file.read(), "CR2")
                else:
                    Store(daemon.ledger.state).request(file)
                path.unlink()  # it has been acknowledged, so no one will send it again
        unsent, ticked = [each for each in unsent if each.exists()], daemon._ticked
        while daemon._ticked == ticked:
            time.sleep(0.005)
        status = daemon.status
        owed = status["open_visits"] or any(each["waiting"] for each in status["outbox"].values())
        if status["state"] == "ready" and status["results"] >= order["results"] and order["seconds"] is None:
            ledger = daemon.ledger
            is_open = ledger.database.value("SELECT count(*) FROM visits WHERE closed IS NULL")
            if not (
                owed
                or unsent
                or is_open
                or ledger.database.value("SELECT count(*) FROM outbox")
                or any(ledger.state.bundles.glob("requests/*"))
            ):
                life._stop()
                return


def _live(order, shim):
    signal.alarm(60 + order["results"])  # a life that never comes to rest has lost something
    settings = load_settings(Path(order["folder"], "settings.toml"))
    shim.arm(bytes(settings.state), order["synced"].encode(), order["first"], order["last"], order["error"])
    life = lifecycle.Life(settings, None)
    threading.Thread(target=_drive, args=(life, order), daemon=True).start()
    try:
        life.run(time.time())
    except Exception as error:
        print(repr(error), file=sys.stderr)
        return 1
    Path(order["folder"], "steps").write_text(str(ctypes.c_int.in_dll(shim, "steps").value))
    return 0


if __name__ == "__main__":
    logging.disable()
    _screen_in_this_process()
    for line in sys.stdin:
        if not (child := os.fork()):
            os._exit(_live(json.loads(line), ctypes.CDLL(os.environ["LD_PRELOAD"])))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
