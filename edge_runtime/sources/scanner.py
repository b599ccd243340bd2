"""Finds files by listing a folder, which is the only way on a share: a remote write raises no event."""

import heapq
import os
import stat
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edge_runtime.capture.names import is_capture_name
from edge_runtime.ledger.files import Files, FirstStart, Stamp
from edge_runtime.sources.waiting import Candidate, Waiting

IDLE_SHARE = 1 / 300  # of a core, for listing everything; a large folder is listed that much less often
RECENT_SUBFOLDERS = 50  # checked for changes on every pass
STALLED = 30.0  # seconds without an answer from the file system
LATE = 60.0  # a file older than this, found after a start or an outage, is not of the patient in the chair
UNMOUNTED = "The share is not mounted. Check the network and the camera's PC; screening resumes by itself."


class Found(NamedTuple):
    changed: float
    name: str
    stamp: Stamp
    backlog: bool


def mount_point(path: Path) -> Path:
    path = path.resolve()
    return next(each for each in (path, *path.parents) if os.path.ismount(each))


def is_unmounted(folder: Path, share: bool, first: FirstStart | None) -> bool:
    """A lost share leaves an empty mount point behind, which is not the same as an empty share. Raises OSError."""
    with os.scandir(folder) as entries:
        is_empty = next(entries, None) is None
    has_left = first is not None and not os.path.ismount(first.mount)
    return (has_left or mount_point(folder) == Path("/")) if share else (has_left and is_empty)


def is_own_subfolder(name: str) -> bool:
    """False for what Windows, a NAS or the file system keeps beside the camera's files."""
    return not name.startswith((".", "$", "@", "#")) and name not in ("System Volume Information", "lost+found")


def is_wanted(name: str) -> bool:
    return is_capture_name(name) and all(map(is_own_subfolder, name.split("/")[:-1]))


class Scanner:
    def __init__(
        self,
        folder: Path,
        files: Files,
        waiting: Waiting,
        interval: float,
        *,
        started: float | None,
        share: bool = False,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`started` is when the daemon started, or None for a folder that has no backlog."""
        self._folder, self._files, self._waiting, self._interval = folder, files, waiting, interval
        self._started, self._share, self._clock = started, share, clock
        self.identity: tuple[int, int] | None = None  # of the folder, while it can be listed
        self.closed_subfolders = 0
        self._problem: str | None = None
        self._settled: dict[str, int | None] = {}  # each recent subfolder's time of change, once listed twice at it
        self._listed: dict[str, int] = {}
        self._everything_due = 0.0
        self._busy_since: float | None = None
        self._pass = threading.Lock()

    @property
    def problem(self) -> str | None:
        since = self._busy_since
        return "The folder does not answer." if since and time.monotonic() - since > STALLED else self._problem

    def step(self) -> float:
        with self._pass:
            self._busy_since = time.monotonic()
            try:
                self._scan()
            except OSError as error:
                self._lose(f"The folder cannot be read: {error.strerror}. Screening resumes once it can.")
            finally:
                self._busy_since = None
        return self._interval

    def note_event(self, name: str) -> None:
        """The change to this file's subfolder has been reported, so there is no need to list it again."""
        subfolder = name.rpartition("/")[0]
        if self._settled.get(subfolder):
            with suppress(OSError):
                self._settled[subfolder] = (self._folder / subfolder).stat().st_mtime_ns

    def _lose(self, problem: str) -> None:
        self._problem, self.identity = problem, None

    def _scan(self) -> None:
        status = self._folder.stat()
        identity = (status.st_dev, status.st_ino)
        returned = identity != self.identity
        if returned and is_unmounted(self._folder, self._share, self._files.first_start(self._folder)):
            self._lose(UNMOUNTED)
            return
        if returned or time.monotonic() >= self._everything_due:
            cpu, wall = time.thread_time(), time.monotonic()
            self.closed_subfolders = 0
            found = self._list([""], everything=True)
            # Waiting on a slow share costs us no CPU, but it does cost the camera's PC.
            pause = max((time.thread_time() - cpu) / IDLE_SHARE, (time.monotonic() - wall) * 10)
            self._everything_due = time.monotonic() + pause
        else:
            found = self._list([each for each in list(self._settled) if self._has_changed(each)], everything=False)
        self._queue(self._mark_backlog(found) if returned else found, returned)
        self._problem, self.identity = None, identity

    def _has_changed(self, subfolder: str) -> bool:
        try:
            return (self._folder / subfolder).stat().st_mtime_ns != self._settled[subfolder]
        except FileNotFoundError:
            del self._settled[subfolder]
            return False

    def _list(self, subfolders: list[str], *, everything: bool) -> list[Found]:
        found: list[Found] = []
        while subfolders:
            subfolder = subfolders.pop()
            try:
                changed = (self._folder / subfolder).stat().st_mtime_ns
                children = self._list_one(subfolder, found, everything)
            except (FileNotFoundError, PermissionError) as error:
                if not subfolder:
                    raise
                self.closed_subfolders += everything and isinstance(error, PermissionError)
                continue
            # A file made in the same tick of the share's clock leaves that time as it was, hence the second listing.
            self._settled[subfolder] = changed if self._listed.get(subfolder) == changed else None
            self._listed[subfolder] = changed
            subfolders += [each for each in children if everything or each not in self._listed]
        if len(self._settled) > RECENT_SUBFOLDERS + 1:
            recent = heapq.nlargest(RECENT_SUBFOLDERS, self._settled, key=self._listed.__getitem__)
            self._settled = {each: self._settled[each] for each in ("", *recent)}
        return found

    def _list_one(self, subfolder: str, found: list[Found], everything: bool) -> list[str]:
        """Adds what has no result to `found`, and returns the subfolders. Only `everything` notices a reused name."""
        known, prefix = self._files.in_subfolder(subfolder), f"{subfolder}/" if subfolder else ""
        children, is_empty = [], True
        with os.scandir(self._folder / subfolder) as entries:
            for entry in entries:
                self._busy_since, is_empty = time.monotonic(), False
                row = known.pop(entry.name, None)
                if entry.is_dir(follow_symlinks=False):
                    children += [prefix + entry.name] if is_own_subfolder(entry.name) else []
                elif everything if row else is_capture_name(prefix + entry.name):
                    try:
                        status = entry.stat()
                    except OSError:  # gone since it was listed, or a link to nothing
                        continue
                    stamp = Stamp.of(status)
                    same = row is not None and row[:2] == stamp
                    if stat.S_ISREG(status.st_mode) and not (same and row and row[2]):
                        found.append(Found(status.st_ctime, prefix + entry.name, stamp, backlog=same))
        if not is_empty:  # a share can look empty for a while
            self._files.forget(prefix + name for name in known)
        return children

    def _mark_backlog(self, found: list[Found]) -> list[Found]:
        """At the camera's very first start, or when its share is first mounted after that."""
        first, mount = self._files.first_start(self._folder), mount_point(self._folder)
        if self._started is None or (first and first.mount == mount):
            return found
        started, now = first.started if first else self._started, self._clock()
        old = {each.name: each.stamp for each in found if not started <= each.changed <= now}
        self._files.set_first_start(self._folder, FirstStart(started, mount), old)
        return [each._replace(backlog=each.name in old) for each in found]

    def _queue(self, found: list[Found], returned: bool) -> None:
        found.sort(key=lambda each: (each.stamp.modified, each.name))
        now = self._clock()
        for each in found:
            if not each.backlog:
                self._waiting.add(Candidate(each.name, late=returned and abs(now - each.changed) > LATE))
        if backlog := [each.name for each in found if each.backlog]:
            self._waiting.add_backlog(backlog)
