"""The real daemon in a process of its own, and photographs to give it."""

import functools
import json
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import cv2
import platformdirs
import simplejpeg

from edge_runtime.daemon.service import Daemon
from edge_runtime.daemon.status import read_status
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.state import StateError, StateFolder
from tests.support.broker import wait_for

ROOT = Path(__file__).parents[2]
TOPICS = "fundus/clinic/box"
NOTHING_REFERS = "thresholds = {glaucoma = 0.999999, retinopathy = 0.999999, macula = 0.999999}"
ALL_REFER = "thresholds = {glaucoma = 0.000001}"
_BASE = """\
site = "clinic"
device = "{device}"
state = "state"
page.port = 0
timing = {{{timing}}}
"""


@functools.cache
def _retina(eye, blurred):
    pixels = simplejpeg.decode_jpeg(PHOTOGRAPH.read_bytes())
    pixels = cv2.flip(pixels, 1) if eye == "R" else pixels
    if blurred:
        pixels = cv2.resize(cv2.GaussianBlur(cv2.resize(pixels, (176, 176)), (0, 0), 4), pixels.shape[:2])
    return pixels


def photograph(number, eye="L", blurred=False):
    """A JPEG of a healthy eye. Each number gives other content, so another capture."""
    pixels = _retina(eye, blurred).copy()
    for bit in range(16):
        pixels[400:408, 640 + 8 * bit : 648 + 8 * bit, 1] += 4 * (number >> bit & 1)
    return simplejpeg.encode_jpeg(pixels, 90)


def topcon_name(patient, eye="L", number=1):
    return f"{date.today():%Y%m%d}_{patient}_{eye}_{number:03}.JPG"


def share_engines(state):
    """Spares each daemon the compiling that another has done."""
    shared = platformdirs.user_cache_path("fundus-edge") / "engines"
    shared.mkdir(parents=True, exist_ok=True)
    state.root.mkdir(mode=0o700, exist_ok=True)
    if not state.cache.exists():
        state.cache.symlink_to(shared)


@contextmanager
def in_this_process(settings):
    """The daemon where its seams can be reached."""
    stopping, state = threading.Event(), StateFolder(settings.state)
    share_engines(state)
    with state.claim():
        daemon = Daemon(settings, Ledger.create(state), stopping)
        thread = threading.Thread(target=daemon.run, args=(time.time(),))
        thread.start()
        try:
            wait_for(lambda: daemon.status["state"] == "ready" or not thread.is_alive())
            assert thread.is_alive()
            yield daemon
        finally:
            stopping.set()
            thread.join()


def cli(*arguments):
    command = [sys.executable, "-m", "edge_runtime", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, cwd=ROOT)


class RunningDaemon:
    """`settings` is TOML whose paths are relative to `folder`. By default one camera, `room`, watches `camera`.

    Other keywords are keys of [timing].
    """

    def __init__(self, folder, settings=None, broker=None, module="edge_runtime", device="box", **timing):
        timing = {"scan_seconds": 0.2, "screening_seconds": 60, **timing}
        timing = ", ".join(f"{key} = {value}" for key, value in timing.items())
        self.camera, self.state = folder / "camera", StateFolder(folder / "state")
        self.settings, self.log, self._module = folder / "settings.toml", folder / "daemon.log", module
        self.camera.mkdir(exist_ok=True)
        settings = settings or f'[cameras.room]\nfolder = "camera"\n{NOTHING_REFERS}'
        mqtt = f'mqtt.url = "{broker.url}"\n' if broker else ""
        self.settings.write_text(_BASE.format(timing=timing, device=device) + mqtt + settings)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        share_engines(self.state)
        self.state.status.unlink(missing_ok=True)
        with self.log.open("a") as log:
            command = [sys.executable, "-m", self._module, "run", "--config", self.settings]
            self.process = subprocess.Popen(command, stderr=log, cwd=ROOT)
        try:
            self.until(lambda status: status["state"] != "starting")
        except BaseException:
            self.kill()
            raise

    def stop(self):
        """Returns the exit status."""
        self.process.terminate()
        return self.process.wait()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def ledger(self):
        return Ledger(self.state, write=False)

    def until(self, condition):
        """The first status that meets the condition."""

        def look():
            assert self.process.poll() is None, self.log.read_text()
            with suppress(StateError):
                return (status := read_status(self.state)) and condition(status) and status

        return wait_for(look)

    def results(self, count=0):
        """All records, once there are at least `count`."""
        ledger = self.ledger
        wait_for(lambda: sum(each[2] for each in ledger.captures.totals()) >= count)
        return list(map(json.loads, ledger.captures.lines()))

    def capture(self, name, data, folder=None):
        """Saves a file as a camera would, and returns the record that follows."""
        before = len(self.results())
        ((folder or self.camera) / name).write_bytes(data)
        return self.results(before + 1)[before]
