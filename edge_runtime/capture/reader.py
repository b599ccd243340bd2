"""Reads one file into a capture."""

import errno
import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from edge_runtime.capture.decode import Photograph, develop, open_picture
from edge_runtime.capture.dicom import Companion, is_companion
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity, combine
from edge_runtime.capture.limits import MAX_FILE_BYTES, too_many
from edge_runtime.capture.names import is_capture_name, read_name
from edge_runtime.capture.picture import Picture

__all__ = ["Capture", "Inspection", "inspect_capture", "inspect_file", "is_capture_name", "read_capture", "read_file"]

_HEAD_BYTES = 2**16  # all that is read of a file that is too large


def capture_id(digest: str, patient: str | None) -> str:
    """A capture is known by its content and its patient."""
    return hashlib.sha256(f"{digest}/{patient or ''}".encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Capture:
    name: str  # the file's path below its camera's folder, or as the user gave it
    identity: Identity
    digest: str  # of the picture, whatever file holds it
    content: Photograph | Rejected

    @property
    def id(self) -> str:
        return capture_id(self.digest, self.identity.patient)

    @property
    def companion(self) -> bool:
        """DICOM Raw Data, a report or a scan: no capture, so no cause for a retake."""
        return isinstance(self.content, Companion)


@dataclass(frozen=True)
class Inspection:
    """All that a file tells without its pixels being decoded. Reading it keeps its identity, digest and id."""

    name: str
    identity: Identity
    digest: str
    picture: Picture | Rejected

    @property
    def id(self) -> str:
        return capture_id(self.digest, self.identity.patient)

    @property
    def companion(self) -> bool:
        return isinstance(self.picture, Companion)

    def read(self, field_pixels: int) -> Capture:
        """Decodes the pixels. Never raises for a bad file."""
        try:
            content = self.picture if isinstance(self.picture, Rejected) else develop(self.picture, field_pixels)
        except Rejected as rejection:
            content = rejection.bare()
        return Capture(self.name, self.identity, self.digest, content)


def inspect_capture(data: bytes, name: str, pattern: str | None = None) -> Inspection:
    """Never raises for a bad file. `pattern` is the camera's name pattern; see `names.check_pattern`."""
    named = read_name(name, pattern)
    header, picture = open_picture(data)
    identity = combine(header, named.identity)
    if isinstance(picture, Rejected):
        return _refused(data, len(data), name, identity, picture)
    if named.other_mode:
        refusal = Rejected("unsupported", "The file's name says that it is not a standard colour photograph.")
        return Inspection(name, identity, picture.digest(), refusal)
    return Inspection(name, identity, picture.digest(), picture)


def inspect_file(path: Path, name: str, pattern: str | None = None) -> Inspection:
    """Raises OSError if the file cannot be read."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device might never end
        raise OSError(errno.EINVAL, "Not a regular file")
    if status.st_size <= MAX_FILE_BYTES:
        return inspect_capture(path.read_bytes(), name, pattern)
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    refusal = Companion() if is_companion(head) else too_many(MAX_FILE_BYTES, "bytes")
    return _refused(head, status.st_size, name, read_name(name, pattern).identity, refusal)


def read_capture(data: bytes, name: str, field_pixels: int, pattern: str | None = None) -> Capture:
    """Never raises for a bad file: its `content` is then the rejection."""
    return inspect_capture(data, name, pattern).read(field_pixels)


def read_file(path: Path, name: str, field_pixels: int, pattern: str | None = None) -> Capture:
    """As `read_capture`, but raises OSError if the file cannot be read."""
    return inspect_file(path, name, pattern).read(field_pixels)


def _refused(data: bytes, size: int, name: str, identity: Identity, refusal: Rejected) -> Inspection:
    digest = hashlib.sha256(memoryview(data)[:MAX_FILE_BYTES])
    digest.update(str(size).encode())
    if refusal.reason != "unsupported":
        # Two empty files, or two cut within the same header, were two captures, and only their names tell them apart.
        digest.update(os.fsencode(name))
    return Inspection(name, identity, digest.hexdigest(), refusal.bare())
