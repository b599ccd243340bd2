"""One folder of captures: notices files, waits until they are whole, and hands each over once."""

import logging
import os
import sqlite3
import stat
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edge_runtime.capture.limits import MAX_FILE_BYTES
from edge_runtime.ledger.files import Files, KnownFile, Stamp
from edge_runtime.settings.model import Timing
from edge_runtime.sources.notifier import Notifier
from edge_runtime.sources.scanner import Scanner, is_wanted
from edge_runtime.sources.waiting import Candidate, Waiting

log = logging.getLogger(__name__)

SETTLE = 1.0  # seconds without change, for formats that cannot show by themselves that they are whole
AFTER_AN_ERROR = 3.0
SELF_CHECKING = (b"\xff\xd8", b"\x89PNG")
FILE_CLOCK_LAG = 0.01  # the kernel stamps files from a coarser clock


@dataclass(frozen=True)
class Arrival:
    camera: str
    name: str
    path: Path
    data: bytes | None  # None if the file is too large to read
    noticed: float  # by the monotonic clock
    made: float  # by the wall clock, and no later than it was noticed
    backlog: bool
    late: bool  # made while nobody was watching, so not of the patient in the chair
    final: bool  # it has stayed as it is for long enough: if it is broken, it is damaged
    only_copy: bool  # it came by DICOM
    earlier: str | None  # the capture that this name held before
    remember: Callable[[str], None]  # call with the capture's id, in the transaction that stores it


class FolderSource:
    def __init__(
        self,
        folder: Path,
        files: Files,
        timing: Timing,
        handle: Callable[[Arrival], bool],
        *,
        started: float | None,
        share: bool = False,
    ) -> None:
        """`handle` returns False for a file that seems unfinished.

        With `started` None the folder is our own inbox: it has no backlog, and is emptied. Any other is never written.
        """
        self.folder, self.waiting = folder, Waiting()
        # Nothing is remembered of an inbox, and it must not be taken for the same camera's folder.
        listed = files if started is not None else replace(files, camera="")
        self.scanner = Scanner(folder, listed, self.waiting, timing.scan_seconds, started=started, share=share)
        self._files, self._timing, self._handle, self._is_inbox = files, timing, handle, started is None
        self._notifier: Notifier | None = None
        self._watched: tuple[int, int] | None = None

    @property
    def problem(self) -> str | None:
        reasons = self.waiting.unreadable
        unreadable = f"{len(reasons)} file(s) cannot be read: {reasons[0]}. They wait." if reasons else None
        closed = "A subfolder is closed to this service." if self.scanner.closed_subfolders else None
        return self.scanner.problem or unreadable or closed

    @property
    def is_watching(self) -> bool:
        return self._watched is not None

    def watch(self) -> float:
        """One pass over the folder. Returns how many seconds to wait before the next."""
        pause = self.scanner.step()
        if self._watched != self.scanner.identity:
            self.stop()
            self._watched = self.scanner.identity
            try:
                self._notifier = Notifier(self.folder, self.notice, self._forget) if self._watched else None
            except OSError as error:
                log.warning("camera %s: found by scanning only (%s)", self._files.camera, error.strerror)
            return 0  # for what came in between
        return pause

    def stop(self) -> None:
        if self._notifier:
            self._notifier.stop()
        self._notifier = None

    def notice(self, name: str, closed: bool) -> None:
        if is_wanted(name):
            self.waiting.add(Candidate(name, closed))
        self.scanner.note_event(name)

    def catch_up(self, timeout: float, name: str | None = None) -> None:
        """Looks now, and waits for what is new. A `name` is looked at even if it has been before."""
        if name:
            self.waiting.add(Candidate(name, asked_for=True))
        elif not self.scanner.problem:
            look = threading.Thread(target=self.scanner.step, daemon=True)  # a dead share never returns
            look.start()
            look.join(timeout)
        self.waiting.wait_for_fresh(timeout)

    def feed(self) -> float:
        """Deals with the next file. Returns how many seconds there is nothing to do."""
        candidate = self.waiting.take(time.monotonic())
        if candidate is None:
            due = self.waiting.next_retry()
            return 60 if due is None else max(due - time.monotonic(), 0.001)
        pause: float | None = AFTER_AN_ERROR  # should anything raise, the file keeps its place
        try:
            pause = self._offer(candidate)
        finally:
            self.waiting.done(None if pause is None else time.monotonic() + pause)
        return 0

    def _forget(self, name: str) -> None:
        with suppress(sqlite3.Error):  # an error would end the notifier's thread, and a later scan does this too
            if not self._is_inbox and self._files.get(name):
                self._files.forget([name])

    def _offer(self, candidate: Candidate) -> float | None:
        """None once the file is dealt with, or else the seconds until it is worth another look."""
        path, closed, now = self.folder / candidate.name, candidate.closed, time.monotonic()
        try:
            read = _read(path)
        except FileNotFoundError:
            return None  # renamed, or its share is lost; a scan finds it when it returns
        except OSError as error:
            # Windows keeps a file locked while it copies, which is no fault.
            candidate.unchanged_since = candidate.unchanged_since or now
            if now - candidate.unchanged_since > self._timing.unfinished_seconds:
                candidate.unreadable = error.strerror
            return 1.0
        if read is None:
            return None
        stamp, data = read
        checksum, candidate.unreadable = zlib.crc32(data or b"", stamp.size), None
        if checksum != candidate.checksum:
            candidate.checksum, candidate.unchanged_since = checksum, now
        unchanged = now - candidate.unchanged_since

        known = None if self._is_inbox else self._files.get(candidate.name)
        if known and known.capture and known.checksum == checksum and not candidate.asked_for:
            if known.stamp != stamp:
                self._files.remember(candidate.name, known._replace(stamp=stamp))
            return None
        backlog = bool(known and known.capture is None and known.stamp == stamp)
        whole = closed or backlog or self._is_inbox or (data or b"").startswith(SELF_CHECKING)
        if not whole and unchanged < SETTLE:
            return SETTLE - unchanged

        def remember(capture: str) -> None:
            if not self._is_inbox:
                self._files.remember(candidate.name, KnownFile(stamp, checksum, capture))

        arrival = Arrival(
            camera=self._files.camera,
            name=candidate.name,
            path=path,
            data=data,
            noticed=candidate.noticed,
            made=min(time.time() - (time.monotonic() - candidate.noticed), stamp.modified / 1e9 + FILE_CLOCK_LAG),
            backlog=backlog,
            late=candidate.late,
            final=self._is_inbox or unchanged >= self._timing.unfinished_seconds,
            only_copy=self._is_inbox,
            earlier=known.capture if known else None,
            remember=remember,
        )
        if not self._handle(arrival):
            return min(max(unchanged / 4, 0.2), 2.0)
        if self._is_inbox:
            path.unlink()
        return None


def _read(path: Path) -> tuple[Stamp, bytes | None] | None:
    """None for what is not a regular file. The stamp is taken first, so that a later change always shows."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe would never open
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            return None
        with open(descriptor, "rb", closefd=False) as file:
            data = file.read(status.st_size) if status.st_size <= MAX_FILE_BYTES else None
        return Stamp.of(status), data
    finally:
        os.close(descriptor)
