"""Compiled models, kept between starts. Nothing depends on it: what is missing or damaged is compiled again."""

import contextlib
import hashlib
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path

log = logging.getLogger(__name__)

MAX_BYTES = 2 * 1024**3
MAX_ENTRIES = 128
_DIGEST_BYTES = 32


def cache_key(kind: str, graph: bytes, *circumstances: object) -> str:
    """`circumstances` are whatever else the compiled form depends on: versions, hardware and settings."""
    digest = hashlib.sha256(graph)
    digest.update(repr(circumstances).encode())
    return f"{kind}-{digest.hexdigest()[:32]}"


@dataclass(frozen=True)
class Cache:
    folder: Path | None  # None keeps nothing

    def get(self, key: str) -> bytes | None:
        if self.folder is None:
            return None
        path = self.folder / f"{key}.compiled"
        try:
            with path.open("rb", buffering=0) as file:
                digest, content = file.read(_DIGEST_BYTES), file.readall()
        except OSError:
            return None
        with contextlib.suppress(OSError):
            path.touch()  # pruning takes the longest unused
        return content if hashlib.sha256(content).digest() == digest else None

    def put(self, key: str, content: bytes) -> None:
        if self.folder is None:
            return
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            # A name of its own, as two processes may compile at once. No sync: the digest shows a torn file.
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".compiled", delete=False) as draft:
                try:
                    draft.writelines([hashlib.sha256(content).digest(), content])
                    draft.flush()
                    Path(draft.name).replace(self.folder / f"{key}.compiled")
                finally:
                    Path(draft.name).unlink(missing_ok=True)
            _prune(self.folder)
        except OSError as error:
            log.info("a compiled model was not cached: %s", error.strerror)


def _prune(folder: Path) -> None:
    entries = sorted(((path.stat(), path) for path in folder.glob("*.compiled")), key=lambda each: -each[0].st_mtime)
    total = 0
    for count, (status, path) in enumerate(entries, 1):
        total += status.st_size
        if total > MAX_BYTES or count > MAX_ENTRIES:
            path.unlink(missing_ok=True)
