"""The state folder: what lies where, who may write there, and how a file is made durable."""

import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SERVICE_STATE = Path("/var/lib/fundus-edge")


class StateError(Exception):
    """A state folder that cannot be used, and what to do about it."""


def default_state() -> Path:
    """The folder that systemd gives the service, which is also what root means; or else the user's own."""
    if given := os.environ.get("STATE_DIRECTORY"):
        return Path(given)
    if os.geteuid() == 0 and SERVICE_STATE.is_dir():
        return SERVICE_STATE
    import platformdirs

    return platformdirs.user_state_path("fundus-edge")


class StateFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.ledger = root / "ledger.sqlite"
        self.suspect = root / "check-ledger"  # asks the next start to read the whole ledger through
        self.damaged = root / "damaged"
        self.originals = root / "originals"
        self.inbox = root / "inbox"  # what came by DICOM and has no result yet
        self.calibration = root / "calibration"
        self.cache = root / "cache"
        self.status = root / "status.json"
        self.scratch = root / "scratch"
        self.bundles = root / "bundles"
        self._lock = root / "daemon.lock"

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Makes the folder this daemon's alone. The kernel ends the claim with the process."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._lock.open("a") as lock:
            deadline = time.monotonic() + 1  # `status` takes the lock for an instant
            while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise StateError(f"Another daemon is running on {self.root}. Stop it, or give another --state.")
                time.sleep(0.05)
            self.scratch.mkdir(exist_ok=True)
            for leftover in (*self.scratch.iterdir(), self.status):
                leftover.unlink(missing_ok=True)
            yield

    @property
    def is_claimed(self) -> bool:
        if not self._lock.exists():
            return False
        with self._lock.open() as lock:
            return not _try_lock(lock.fileno(), fcntl.LOCK_SH)

    def write(self, path: Path, data: bytes, *, durable: bool = True) -> None:
        """The file appears whole or not at all. If `durable`, it outlasts a power cut from here on."""
        descriptor, draft = tempfile.mkstemp(dir=self.scratch)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                if durable:
                    os.fsync(descriptor)
            self.make_folder(path.parent)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        if durable:
            _sync(path.parent)

    def adopt(self, file: Path, path: Path) -> None:
        """Moves a finished file of this folder into place, durably."""
        _sync(file)
        self.make_folder(path.parent)
        file.replace(path)
        _sync(path.parent)

    def link(self, file: Path, path: Path) -> None:
        """Gives a durable file of this folder a second name, which takes no room."""
        self.make_folder(path.parent)
        path.unlink(missing_ok=True)
        path.hardlink_to(file)
        _sync(path.parent)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            self.make_folder(folder.parent)
            folder.mkdir(mode=0o700, exist_ok=True)
            _sync(folder.parent)

    def original(self, name: str) -> Path:
        return self.originals / name[:2] / name


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
