"""Hears at once of files that are written on this machine."""

import os
from collections.abc import Callable
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

_HEARD: list[type[events.FileSystemEvent]] = [
    events.FileClosedEvent,
    events.FileCreatedEvent,  # also a file that is moved in from elsewhere
    events.FileMovedEvent,
    events.DirCreatedEvent,
]


class Notifier(events.FileSystemEventHandler):
    def __init__(self, folder: Path, on_file: Callable[[str, bool], None], on_gone: Callable[[str], None]) -> None:
        """`on_file` gets the path below the folder, and whether its writer has finished. Raises OSError."""
        self._prefix, self._on_file, self._on_gone = os.path.join(folder, ""), on_file, on_gone  # noqa: PTH118
        self._observer = Observer()
        self._observer.schedule(self, str(folder), recursive=True, event_filter=_HEARD)
        self._observer.start()

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        if event.is_directory:
            return
        if event.dest_path:
            self._on_gone(self._name(event.src_path))
        self._on_file(self._name(event.dest_path or event.src_path), event.event_type != events.EVENT_TYPE_CREATED)

    def stop(self) -> None:
        self._observer.stop()

    def _name(self, path: bytes | str) -> str:
        return os.fsdecode(path).removeprefix(self._prefix)
