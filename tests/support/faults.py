"""Kills, power cuts and disk errors at each step of a capture, a delivery and an update, and what must hold after."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import pytest
import simplejpeg

from edge_runtime.daemon.status import read_status
from edge_runtime.ledger.database import is_sound
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.state import StateError, StateFolder
from edge_runtime.updates.store import Store
from tests.support.broker import Broker, Listener, wait_for
from tests.support.daemon import ROOT, topcon_name
from tests.support.dicom import wrapping
from tests.support.eyes import demo
from tests.support.pushing import Publisher
from tests.support.web import Server

FAULTS = {  # the error, and for how many steps it lasts
    "kill": (0, 0),
    "power cut": (0, 0),
    "I/O error": (errno.EIO, 0),
    "full disk": (errno.ENOSPC, 40),
}
_SETTINGS = """
device = "box-{round}"
state = "state"
page.enabled = false
timing = {{ visit_minutes = 0.001, scan_seconds = 0.02 }}
cameras.room = {{ folder = "camera", dicom_callers = ["CR2"] }}
updates.trusted_keys = "../keys"
mqtt.url = "{broker}"
https.url = "{server}"
"""


def compiled_shim(folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler, to inject faults: apt install gcc")
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", folder / "faults.so", Path(__file__).with_name("disk_faults.c")], check=True
    )
    return folder / "faults.so"


def photograph(number):
    pixels = cv2.putText(demo(512).copy(), str(number), (0, 12), cv2.FONT_HERSHEY_PLAIN, 1, (90, 90, 90))
    return simplejpeg.encode_jpeg(pixels)


class Rig(ExitStack):
    def __init__(self, base):
        super().__init__()
        self._base, self._round, self._bundle = base, 0, Publisher(base).bundle(2)
        self._broker = self.enter_context(Broker(base))
        self._listener = self.enter_context(Listener(self._broker))
        self._server = self.enter_context(Server(lambda _: (200, b"")))
        self._lives = self.enter_context(
            subprocess.Popen(
                [sys.executable, "-m", "tests.support.forked_daemon"],
                cwd=ROOT,
                env=os.environ | {"LD_PRELOAD": str(compiled_shim(base))},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                bufsize=1,
            )
        )

    def at_each_step(self, fault, tries=None):
        """Returns at how many steps the fault struck, and how many there are. `tries` spreads fewer over them."""
        error, length = FAULTS[fault]
        self._clinic()
        assert self._live(error=error) == 0
        self._check()
        steps, struck = int((self._folder / "steps").read_text()), 0
        for step in range(1, steps + 1, max(steps // (tries or steps), 1)):
            self._clinic()
            synced = self._folder / "synced" if fault == "power cut" else ""
            ending = self._live(first=step, last=step + length, error=error, synced=str(synced))
            assert ending in ((0, 1) if error else (0, -signal.SIGKILL)), f"{fault} at step {step}: {ending}"
            struck += ending != 0 or int((self._folder / "steps").read_text()) >= step
            if synced:
                self._cut_power(synced)
            self._check_nothing_was_told_too_soon()
            assert self._live() == 0, f"{fault} at step {step}: no recovery"
            self._check()
        return struck, steps

    def at_random(self, kills):
        """Returns how many captures there were."""
        self._clinic(with_update=False)
        rng = random.Random(0)
        for _ in range(kills):
            for _ in range(2):
                self._shoot(patient=len(self._names) // 2)
            assert self._live(seconds=rng.uniform(0, 0.2)) == -signal.SIGKILL
            self._check_nothing_was_told_too_soon()
        assert (ending := self._live()) == 0, ending
        self._check(with_update=False)
        return len(self._names) + 1

    def _clinic(self, with_update=True):
        if self._round:
            shutil.rmtree(self._folder)
        self._round += 1
        self._server.requests.clear(), self._listener.heard.clear()
        folder = self._folder = self._base / str(self._round)
        self._state, self._names = StateFolder(folder / "state"), []
        for name in ("camera", "unsent", "synced", "state"):
            (folder / name).mkdir(parents=True)
        (folder / "settings.toml").write_text(
            _SETTINGS.format(round=self._round, broker=self._broker.url, server=self._server.url)
        )
        self._shoot(0), self._shoot(0)
        (folder / "unsent/a.dcm").write_bytes(wrapping(photograph("dicom"), demo(512)))
        if with_update:
            (folder / "unsent/a.bundle").symlink_to(self._bundle)

    def _shoot(self, patient):
        self._names.append(topcon_name(100 + patient, number=len(self._names)))
        (self._folder / "camera" / self._names[-1]).write_bytes(photograph(len(self._names)))

    def _live(self, **order):
        usual = {"folder": str(self._folder), "results": len(self._names) + 1, "seconds": None}
        print(json.dumps(usual | {"first": 0, "last": 0, "error": 0, "synced": ""} | order), file=self._lives.stdin)
        return int(self._lives.stdout.readline())

    def _cut_power(self, synced):
        """Leaves only names that were in a folder when it was synced, with the content that they were synced with."""

        def restore(inode, folder):
            folder.mkdir()
            listing = (synced / inode).read_text() if (synced / inode).exists() else ""
            for child, is_folder, name in (line.split(" ", 2) for line in listing.splitlines()):
                if is_folder == "0":
                    (folder / name).write_bytes((synced / child).read_bytes() if (synced / child).exists() else b"")
                elif name not in (".", ".."):
                    restore(child, folder / name)

        inode = str(self._state.root.stat().st_ino)
        self._state.root.rename(self._folder / "before")
        restore(inode, self._state.root)

    def _told(self, kind):
        """By each sink. A post that a kill cut short is no message."""
        posts = [
            json.loads(body)
            for headers, body in list(self._server.requests)
            if len(body) == int(headers["Content-Length"])
        ]
        over_https = [
            each["record"] for each in posts if (each["kind"], each["device"]) == (kind, f"box-{self._round}")
        ]
        return over_https, [
            content for topic, content, _ in self._listener.heard if topic.endswith(f"box-{self._round}/{kind}")
        ]

    def _check_nothing_was_told_too_soon(self):
        with suppress(StateError):
            assert read_status(self._state)["state"] == "offline"
        told = {each["id"] for kind in ("result", "event") for sink in self._told(kind) for each in sink}
        if told:
            # On a copy, since opening a ledger would do part of the recovery.
            copy = StateFolder(self._folder / "copy")
            shutil.rmtree(copy.root, ignore_errors=True), copy.root.mkdir()
            for path in self._state.root.glob("ledger.sqlite*"):
                shutil.copy(path, copy.root)
            assert told <= {each for (each,) in Ledger(copy).database.execute("SELECT id FROM captures")}

    def _check(self, with_update=True):
        assert is_sound(self._state, thorough=True) and not self._state.damaged.exists()
        ledger = Ledger(self._state, write=False)
        records = list(map(json.loads, ledger.captures.lines()))
        assert sorted(each["file"] for each in records if each["patient"] != "4711") == sorted(self._names)
        (received,) = [each for each in records if each["patient"] == "4711"]
        assert ledger.original(received["id"]).read_bytes()[128:132] == b"DICM"
        assert all(each["findings"] for each in records)
        results = {each["id"]: {key: value for key, value in each.items() if key != "file"} for each in records}
        visits = {(each["id"], each["revision"]) for each in ledger.visits.latest()}
        for sink in (0, 1):
            wait_for(lambda sink=sink: {each["id"]: each for each in self._told("result")[sink]} == results, 20)
            wait_for(
                lambda sink=sink: {(each["id"], each["revision"]) for each in self._told("visit")[sink]} >= visits, 20
            )
        assert json.loads(self._state.status.read_bytes())["status"]["results"] == len(records)
        assert not with_update or Store(self._state).read().current.bundle == "clinic-2"
