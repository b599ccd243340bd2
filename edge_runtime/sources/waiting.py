"""The files of one folder that have no result yet, and which of them is next."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass, field

CROWD = 8  # with more fresh files than this, someone is copying an archive in, and the newest goes first


@dataclass(slots=True)
class Candidate:
    name: str
    closed: bool = False  # its writer has finished with it
    late: bool = False  # made while nobody was watching
    asked_for: bool = False  # named by a trigger
    noticed: float = field(default_factory=time.monotonic)
    again: bool = False  # noticed once more while it was being read
    checksum: int | None = None
    unchanged_since: float = 0.0
    due: float = 0.0
    unreadable: str | None = None


class Waiting:
    """Any thread may add. One takes a candidate, and then calls `done` or `retry`."""

    def __init__(self) -> None:
        self.wake = threading.Event()
        self._changed = threading.Condition()
        self._fresh: OrderedDict[str, Candidate] = OrderedDict()
        self._backlog: OrderedDict[str, None] = OrderedDict()
        self._retries: dict[str, Candidate] = {}
        self._taken: Candidate | None = None

    def add(self, candidate: Candidate) -> None:
        name = candidate.name
        with self._changed:
            self._backlog.pop(name, None)
            taken = self._taken if self._taken and self._taken.name == name else None
            if known := taken or self._fresh.get(name) or self._retries.get(name):
                known.asked_for |= candidate.asked_for
                if candidate.closed or candidate.asked_for:
                    known.closed, known.again = known.closed or candidate.closed, known is taken
                    if self._retries.pop(name, None):
                        self._fresh[name] = known
            else:
                self._fresh[name] = candidate
        self.wake.set()

    def add_backlog(self, names: list[str]) -> None:
        with self._changed:
            self._backlog.update((name, None) for name in names if name not in self._retries)
        self.wake.set()

    def take(self, now: float) -> Candidate | None:
        with self._changed:
            if self._fresh:
                self._taken = self._fresh.popitem(last=len(self._fresh) > CROWD)[1]
            elif due := next((name for name, each in self._retries.items() if each.due <= now), None):
                self._taken = self._retries.pop(due)
            elif self._backlog:
                self._taken = Candidate(self._backlog.popitem(last=False)[0], late=True)
            else:
                self._backlog = OrderedDict()  # an emptied table keeps its memory
            return self._taken

    def done(self, retry_at: float | None = None) -> None:
        with self._changed:
            candidate, self._taken = self._taken, None
            assert candidate
            if candidate.again:
                candidate.again = False
                self._fresh[candidate.name] = candidate
            elif retry_at is not None:
                candidate.due = retry_at
                self._retries[candidate.name] = candidate
            self._changed.notify_all()

    def next_retry(self) -> float | None:
        with self._changed:
            return min((each.due for each in self._retries.values()), default=None)

    def wait_for_fresh(self, timeout: float) -> None:
        """Until every fresh file has been looked at."""
        with self._changed:
            self._changed.wait_for(lambda: not self._fresh and (not self._taken or self._taken.late), timeout)

    @property
    def depth(self) -> int:
        with self._changed:
            return len(self._fresh) + len(self._backlog) + len(self._retries) + (self._taken is not None)

    @property
    def unreadable(self) -> list[str]:
        """The system's reason for each file that will not open."""
        with self._changed:
            return [each.unreadable for each in (*self._retries.values(), self._taken) if each and each.unreadable]
