"""Checks what the daemon needs, and says how to fix each failure. It changes nothing, so it can run beside it."""

import ctypes
import os
import shutil
import socket
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Literal

from edge_runtime.bundles.archive import BundleError
from edge_runtime.bundles.signature import read_trusted
from edge_runtime.daemon.check import Check
from edge_runtime.daemon.clerk import DISK_RESERVE
from edge_runtime.daemon.doctor_upstream import examine_upstream
from edge_runtime.daemon.messages import WorkerError
from edge_runtime.daemon.process import Worker, WorkerLost
from edge_runtime.daemon.room import lights_of
from edge_runtime.demo import PHOTOGRAPH
from edge_runtime.ledger.database import is_sound
from edge_runtime.ledger.ledger import Ledger
from edge_runtime.ledger.records import EARLIEST
from edge_runtime.ledger.state import StateError, StateFolder
from edge_runtime.settings.model import CameraSettings, Settings
from edge_runtime.sources.scanner import is_unmounted

_CLOCK_UNSYNCHRONISED = 5  # TIME_ERROR in adjtimex(2)


def examine(settings: Settings) -> Iterator[Check]:
    state = StateFolder(settings.state)
    yield from _state(state)
    yield _clock()
    if not settings.cameras:
        yield Check("cameras", "warning", "None is set. Give --watch DIR or --config FILE, as for `run`.")
    for name, camera in settings.cameras.items():
        if camera.folder:
            yield _folder(name, camera.folder, camera.share, state)
        for light in lights_of(camera):
            problem = light.diagnose()
            yield Check(f"{name}: light", "failure" if problem else "ok", problem or f"{light.name} can be opened.")
    yield from _ports(settings, state)
    yield from examine_upstream(settings)
    if settings.updates.trusted_keys:
        yield _keys(settings.updates.trusted_keys)
    yield _engine(settings)


def _state(state: StateFolder) -> Iterator[Check]:
    nearest = next(each for each in (state.root, *state.root.parents) if os.access(each, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        yield Check("state", "failure", f"{nearest} is no folder that this user can write. Use chown, or --state.")
        return
    yield Check("state", "ok", f"{state.root} can be written.")
    free = shutil.disk_usage(nearest).free
    if free <= DISK_RESERVE:
        yield Check("disk", "failure", f"Only {free >> 20} MB are free. Free some space, or move the state folder.")
    else:
        yield Check("disk", "ok", f"{free / 2**30:.1f} GB are free.")
    if state.ledger.exists():
        yield _ledger(state)


def _ledger(state: StateFolder) -> Check:
    try:
        if not is_sound(state, thorough=True):
            fix = f"Run `touch {state.suspect}` and restart the daemon, which keeps it aside and begins anew."
            return Check("ledger", "failure", f"It is damaged. {fix}")
        Ledger(state, write=False)
    except (StateError, sqlite3.Error) as error:
        return Check("ledger", "failure", f"It cannot be opened: {error}")
    if state.ledger.stat().st_mode & 0o077:
        return Check("ledger", "failure", f"Other users can read it. Run `chmod -R go= {state.root}`.")
    return Check("ledger", "ok", "It is sound, and private.")


def _clock() -> Check:
    fix = "Run `timedatectl set-ntp true`, or set the time and fit a clock battery."
    if time.time() < EARLIEST:
        return Check("clock", "failure", f"It is not set, so results get wrong times and certificates fail. {fix}")
    adjtimex = getattr(ctypes.CDLL(None), "adjtimex", None)
    if adjtimex and adjtimex(ctypes.create_string_buffer(512)) == _CLOCK_UNSYNCHRONISED:  # all zeros only asks
        return Check("clock", "warning", f"It is not synchronised. {fix}")
    return Check("clock", "ok", f"It is {datetime.now().astimezone():%Y-%m-%d %H:%M %Z}.")


def _folder(camera: str, folder: Path, share: bool, state: StateFolder) -> Check:
    subject = f"{camera}: folder"
    try:
        first = Ledger(state, write=False).files(camera).first_start(folder)
    except (StateError, sqlite3.Error, OSError):
        first = None  # the ledger has a check of its own
    try:
        if is_unmounted(folder, share, first):
            return Check(
                subject, "failure", f"No share is mounted at {folder}. Check the network, then `sudo mount -a`."
            )
        ahead = folder.stat().st_mtime - time.time()
        files = next(os.walk(folder))[2][:1000]
    except OSError as error:
        fix = "Create it or mend the path, and give this user the right to read it."
        return Check(subject, "failure", f"{folder} cannot be read: {error.strerror}. {fix}")
    if closed := sum(not os.access(folder / each, os.R_OK) for each in files):
        return Check(
            subject, "failure", f"{closed} file(s) are closed to this user. Mend the mount's uid or file_mode."
        )
    if ahead > 60:
        return Check(subject, "warning", f"Its clock is {ahead / 60:.0f} minutes ahead. Set the camera PC's time.")
    return Check(subject, "ok", f"{folder} can be read.")


def _ports(settings: Settings, state: StateFolder) -> Iterator[Check]:
    if os.access(state.root, os.X_OK) and state.is_claimed:
        return  # the running daemon has them
    listeners = {"dicom": settings.camera_by_caller and settings.dicom, "page": settings.page.enabled and settings.page}
    for name, table in listeners.items():
        if table:
            host = str(table.host)
            try:
                socket.create_server(
                    (host, table.port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
                ).close()
            except OSError as error:
                result: Literal["warning", "failure"] = "warning" if name == "page" else "failure"
                yield Check(name, result, f"{error.strerror}. Set another {name}.host or {name}.port.")
            else:
                yield Check(name, "ok", f"Port {table.port} on {host} is free.")


def _keys(place: Path) -> Check:
    try:
        keys = read_trusted(place)
    except BundleError as error:
        return Check("updates", "failure", f"{error}. Mend or remove it.")
    return Check("updates", "ok", f"Trusted keys: {', '.join(keys) or 'none, so no pushed bundle is accepted'}.")


def _engine(settings: Settings) -> Check:
    """Screens the demo photograph, in a folder of its own so as to leave nothing that the service cannot read."""
    with tempfile.TemporaryDirectory() as folder:
        cameras = {**settings.cameras, "_doctor": CameraSettings(folder=Path(folder))}
        worker = Worker(settings.model_copy(update={"state": Path(folder), "cameras": cameras}))
        try:
            loaded = worker.start()
            worker.read(PHOTOGRAPH, PHOTOGRAPH.name, "_doctor", None)
            record = worker.screen(0, "_doctor", None).record
        except WorkerError as error:
            return Check("engine", "failure", str(error))
        except WorkerLost as error:
            return Check("engine", "failure", f'It {error} on a test photograph. Try engine = "onnxruntime".')
        finally:
            worker.stop()
    if record["outcome"] in ("failed", "rejected"):
        return Check(
            "engine", "failure", f"A test photograph ends as {record['outcome']}. Try another engine or bundle."
        )
    return Check("engine", "ok", f"{loaded.bundle} screens a test photograph. {loaded.reason}")
