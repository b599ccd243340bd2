"""Which files in a camera's folder have been dealt with. Names are stored as bytes, since not all are valid text."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from edge_runtime.ledger.database import Database


class Stamp(NamedTuple):
    size: int
    modified: int  # nanoseconds

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        """Windows can date a file 1601, which does not fit SQLite's integers."""
        return cls(status.st_size, status.st_mtime_ns if 0 <= status.st_mtime_ns < 2**63 else 0)


class KnownFile(NamedTuple):
    stamp: Stamp
    checksum: int | None
    capture: str | None  # None for backlog that has not been screened yet


class FirstStart(NamedTuple):
    started: float
    mount: Path  # the mount point that the folder was last seen under


@dataclass(frozen=True)
class Files:
    """One camera's files, by their path below its folder."""

    database: Database
    camera: str

    def first_start(self, folder: Path) -> FirstStart | None:
        """None if the camera is new, or has been pointed at another folder."""
        row = self.database.execute(
            "SELECT started, mount FROM folders WHERE camera = ? AND path = ?", self.camera, bytes(folder)
        ).fetchone()
        return FirstStart(row[0], Path(os.fsdecode(row[1]))) if row else None

    def set_first_start(self, folder: Path, start: FirstStart, backlog: Mapping[str, Stamp]) -> None:
        with self.database.transaction():
            self.database.execute(
                "REPLACE INTO folders VALUES (?, ?, ?, ?)",
                *(self.camera, bytes(folder), start.started, bytes(start.mount)),
            )
            self.database.execute_many(
                "INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?, NULL, NULL)",
                [(*self._key(name), *stamp) for name, stamp in backlog.items()],
            )

    def get(self, name: str) -> KnownFile | None:
        row = self.database.execute(
            "SELECT size, modified, checksum, capture FROM files WHERE (camera, folder, name) = (?, ?, ?)",
            *self._key(name),
        ).fetchone()
        return KnownFile(Stamp(*row[:2]), *row[2:]) if row else None

    def in_subfolder(self, subfolder: str) -> dict[str, tuple[int, int, bool]]:
        """Size, time of change and whether it has a result, by each file's bare name."""
        rows = self.database.execute(
            "SELECT name, size, modified, capture IS NOT NULL FROM files WHERE camera = ? AND folder = ?",
            *(self.camera, os.fsencode(subfolder)),
        )
        return {os.fsdecode(row[0]): row[1:] for row in rows}

    def remember(self, name: str, file: KnownFile) -> None:
        row = (*self._key(name), *file.stamp, file.checksum, file.capture)
        self.database.execute_many("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", [row])

    def forget(self, names: Iterable[str]) -> None:
        """Should such a file come back, its content still tells that it has been screened."""
        if keys := [self._key(name) for name in names]:
            self.database.execute_many(
                "DELETE FROM files WHERE (camera, folder, name) = (?, ?, ?) AND capture IS NOT NULL", keys
            )

    def _key(self, name: str) -> tuple[str, bytes, bytes]:
        subfolder, _, bare = os.fsencode(name).rpartition(b"/")
        return self.camera, subfolder, bare
