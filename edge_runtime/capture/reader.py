"""Reads one file into a capture."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.capture.decode import Photograph, decode
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.limits import MAX_FILE_BYTES
from edge_runtime.capture.names import is_capture_name, read_name

__all__ = ["Capture", "Inspection", "inspect_capture", "inspect_file", "is_capture_name", "read_capture", "read_file"]


def capture_id(digest: str, patient: str | None) -> str:
    """A capture is known by its content and its patient."""
    return hashlib.sha256(f"{digest}/{patient or ''}".encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Capture:
    name: str  # the file's path below its camera's folder, or as the user gave it
    identity: Identity
    digest: str  # of the picture, whatever file holds it
    content: Photograph | Rejected
    companion: bool = False  # DICOM Raw Data, a report or a scan: no capture, so no cause for a retake

    @property
    def id(self) -> str:
        return capture_id(self.digest, self.identity.patient)


@dataclass(frozen=True)
class Inspection:
    """All that a file tells without its pixels being decoded."""

    name: str
    identity: Identity
    digest: str
    picture: bytes | Rejected
    companion: bool = False  # as in Capture

    @property
    def id(self) -> str:
        return capture_id(self.digest, self.identity.patient)

    def read(self, field_pixels: int) -> Capture:
        """Decodes the pixels. Never raises for a bad file."""
        try:
            content = self.picture if isinstance(self.picture, Rejected) else decode(self.picture, field_pixels)
        except Rejected as rejection:
            content = rejection
        return Capture(self.name, self.identity, self.digest, content, self.companion)


def inspect_capture(data: bytes, name: str, pattern: str | None = None) -> Inspection:
    return Inspection(name, read_name(name, pattern).identity, hashlib.sha256(data).hexdigest(), data)


def inspect_file(path: Path, name: str, pattern: str | None = None) -> Inspection:
    """Raises OSError if the file cannot be read."""
    if path.stat().st_size > MAX_FILE_BYTES:
        digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()
        return Inspection(name, read_name(name, pattern).identity, digest, Rejected("too_large", "Too large."))
    return inspect_capture(path.read_bytes(), name, pattern)


def read_capture(data: bytes, name: str, field_pixels: int, pattern: str | None = None) -> Capture:
    """Never raises for a bad file: its `content` is then the rejection. `pattern` is the camera's name pattern."""
    return inspect_capture(data, name, pattern).read(field_pixels)


def read_file(path: Path, name: str, field_pixels: int, pattern: str | None = None) -> Capture:
    """As `read_capture`, but raises OSError if the file cannot be read."""
    return inspect_file(path, name, pattern).read(field_pixels)
