"""The three ways in which a bundle is offered: a command, the drop folder and an announcement."""

import threading
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from edge_runtime.ledger.files import Stamp
from edge_runtime.settings.model import UpdateSettings
from edge_runtime.updates.announcement import MAX_BYTES, Announcement
from edge_runtime.updates.store import Store

UNFINISHED = 20.0  # seconds for which a dropped file that is no whole archive must stay unchanged


@dataclass(frozen=True)
class Offer:
    request: str
    source: Path | Announcement | None  # None asks for a rollback
    done: Callable[[], object]
    is_asked_for: bool = False  # by a person, who is owed an answer even if the bundle is an old one


class Offers:
    def __init__(self, settings: UpdateSettings, store: Store, wake: threading.Event) -> None:
        self._settings, self._store, self._wake = settings, store, wake
        self.announcement: Announcement | None = None
        self.problem: str | None = None
        self._answered: Announcement | None = None
        self._dropped: dict[Path, tuple[Stamp, float | None]] = {}  # since when it is unchanged; None once dealt with

    def hear(self, payload: bytes) -> None:
        """On the network's thread. An empty message withdraws the announcement."""
        try:
            self.announcement = Announcement.model_validate_json(payload[:MAX_BYTES]) if payload else None
            self.problem = None
        except ValidationError as error:
            first = error.errors()[0]
            self.problem = f"An announcement is ignored: {'.'.join(map(str, first['loc']))} {first['msg']}."
        self._wake.set()

    def next(self) -> Offer | None:
        for path in self._store.requests():
            return Offer(path.stem, path if path.suffix == ".install" else None, path.unlink, is_asked_for=True)
        if dropped := self._from_drop_folder():
            return dropped
        if (heard := self.announcement) and heard != self._answered:
            return Offer(heard.id, heard, lambda: setattr(self, "_answered", heard))
        return None

    def _from_drop_folder(self) -> Offer | None:
        folder, now = self._settings.drop_folder, time.monotonic()
        # No folder is no fault: it may be a stick that is not plugged in.
        for path in sorted(folder.glob("*.[bB][uU][nN][dD][lL][eE]")) if folder else ():
            if path.name.startswith(".") or not path.is_file():
                continue
            stamp = Stamp.of(path.stat())
            seen, since = self._dropped.get(path, (None, None))
            if seen != stamp:
                self._dropped[path] = (stamp, now)
            elif since is not None and (now - since > UNFINISHED or zipfile.is_zipfile(path)):
                request = f"dropped-{stamp.size}-{stamp.modified}"
                return Offer(request, path, lambda path=path, stamp=stamp: self._dropped.update({path: (stamp, None)}))  # type: ignore[misc]
        return None
