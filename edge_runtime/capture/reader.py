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
from edge_runtime.capture.identity import Identity, capture_id, combine
from edge_runtime.capture.limits import MAX_FILE_BYTES, too_many
from edge_runtime.capture.names import is_table_name, read_name
from edge_runtime.capture.picture import Picture
from edge_runtime.capture.scan import Scan

_HEAD_BYTES = 2**16  # all that is read of a file that is too large


@dataclass(frozen=True)
class Capture:
    name: str  # the file's path below its camera's folder, or as the user gave it
    identity: Identity
    digest: str  # of the picture, whatever file holds it
    content: Photograph | Scan | Rejected
    row: int | None = None  # of a table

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
    status = _regular(path)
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


def read_captures(file: bytes | Path, name: str, field_pixels: int, pattern: str | None = None) -> list[Capture]:
    """A picture is one capture, and an RNFL table one for each eye. A table of something else is none."""
    if not is_table_name(name):
        inspection = (
            inspect_file(file, name, pattern) if isinstance(file, Path) else inspect_capture(file, name, pattern)
        )
        return [inspection.read(field_pixels)]
    from edge_runtime.capture.rnfl_table import LIMITS, read_scans

    if isinstance(file, Path):
        _regular(file)
        with file.open("rb") as opened:
            file = opened.read(LIMITS.file_bytes + 1)
    named = read_name(name, pattern).identity
    try:
        rows = read_scans(file)
    except Rejected as rejection:
        return [_refused(file, len(file), name, named, rejection).read(field_pixels)]
    captures = []
    for row in rows:
        identity = combine(row.identity, named)
        # Two people can have the same few numbers, so these alone do not make a scan the same one.
        whose = identity.patient or (os.fsencode(name), row.number)
        values = repr(row.content if isinstance(row.content, Scan) else row.others)
        digest = hashlib.sha256(repr((whose, identity.eye, identity.taken, values)).encode()).hexdigest()
        captures.append(Capture(name, identity, digest, row.content, row.number))
    return captures


def _regular(path: Path) -> os.stat_result:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):  # a pipe or a device might never end
        raise OSError(errno.EINVAL, "Not a regular file")
    return status


def _refused(data: bytes, size: int, name: str, identity: Identity, refusal: Rejected) -> Inspection:
    digest = hashlib.sha256(memoryview(data)[:MAX_FILE_BYTES])
    digest.update(str(size).encode())
    if refusal.reason != "unsupported":
        # Two empty files, or two cut within the same header, were two captures, and only their names tell them apart.
        digest.update(os.fsencode(name))
    return Inspection(name, identity, digest.hexdigest(), refusal.bare())
