"""Plays a camera into a folder that the real daemon watches."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import TypeVar

import cv2
import simplejpeg

from edge_runtime.daemon.room import event_for
from edge_runtime.daemon.status import Status, read_status
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.records import StoredRecord
from edge_runtime.ledger.state import StateError, StateFolder

PATIENCE = 120.0
SETTINGS = """\
site = "demo"
state = "state"

[cameras.demo]
folder = "camera"

[page]
enabled = false
"""

_Found = TypeVar("_Found")


class DemoError(Exception):
    """The daemon did not do its part."""


class Demo:
    def __init__(self, folder: Path, say: Callable[[str], None]) -> None:
        self.folder, self._say = folder, say
        self.state = StateFolder(folder / "state")
        self._taken = 0

    def play(self) -> dict[str, StoredRecord]:
        """The record of each scene, by its name."""
        pixels = simplejpeg.decode_jpeg(PHOTOGRAPH.read_bytes())
        blurred = simplejpeg.encode_jpeg(cv2.GaussianBlur(pixels, (0, 0), 14), 92)
        mirrored = simplejpeg.encode_jpeg(cv2.flip(pixels, 1), 92)
        records = {}
        with self._daemon():
            status = self._wait(lambda: self._status("ready"))
            self._say(f"The daemon is ready, with {status['bundle']} on {status['engine']} {status['precision']}.")

            self._say("\n1. The camera saves a blurred photograph of the left eye.")
            records["blurred"] = self._save(self._next_file("L"), blurred)

            self._say("\n2. The technician refocuses, and takes it again.")
            records["good"] = self._save(self._next_file("L"), PHOTOGRAPH.read_bytes())

            self._say("\n3. The right eye (the same photograph, mirrored) is half written when the network stalls.")
            file, half = self._next_file("R"), len(mirrored) // 2
            file.write_bytes(mirrored[:half])
            status = self._wait(lambda: self._status("working", results=2))
            self._say(f"   {status['queue']} file is waiting, and is not screened. Now the rest arrives.")
            records["half-written"] = self._save(file, mirrored[half:])
        return records

    @contextmanager
    def _daemon(self) -> Iterator[None]:
        (self.folder / "camera").mkdir()
        settings = self.folder / "settings.toml"
        settings.write_text(SETTINGS)
        command = [
            sys.executable,
            "-m",
            "edge_runtime",
            "run",
            "--config",
            str(settings),
            "--state",
            str(self.state.root),
        ]
        with (self.folder / "daemon.log").open("w") as log, subprocess.Popen(command, stderr=log) as self._process:
            try:
                yield
            finally:
                self._process.terminate()

    def _next_file(self, eye: str) -> Path:
        """Named as a Topcon TRC-NW400 would name it."""
        self._taken += 1
        return self.folder / "camera" / f"{date.today():%Y%m%d}_4711_{eye}_{self._taken:03}.JPG"

    def _save(self, file: Path, data: bytes) -> StoredRecord:
        ledger = Ledger(self.state, write=False)
        with file.open("ab") as writing:
            writing.write(data)
        closed = time.monotonic()
        record: StoredRecord = json.loads(self._wait(lambda: list(ledger.captures.lines())[self._taken - 1 :])[0])
        milliseconds, event = (time.monotonic() - closed) * 1000, event_for(record, None)
        self._say(" ".join([f"   Light: {event['gradability']}, after {milliseconds:.0f} ms.", *event["advice"]]))
        scores = [f"{name} {each['score']:.2f}" for name, each in record["findings"].items() if each["gradable"]]
        self._say(f"   Stored: {record['outcome'].replace('_', ' ')}" + (f" ({', '.join(scores)})." if scores else "."))
        return record

    def _status(self, state: str, results: int = 0) -> Status | None:
        with suppress(StateError):
            status = read_status(self.state)
            if status["state"] == state and status["results"] == results:
                return status
        return None

    def _wait(self, look: Callable[[], _Found | None]) -> _Found:
        deadline = time.monotonic() + PATIENCE
        while not (found := look()):
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise DemoError(f"the daemon did not answer. Its log says:\n{(self.folder / 'daemon.log').read_text()}")
            time.sleep(0.005)
        return found
