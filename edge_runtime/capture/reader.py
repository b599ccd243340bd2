"""Reads one file into a capture."""

import hashlib
from dataclasses import dataclass

from edge_runtime.capture.decode import Photograph, decode
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity


@dataclass(frozen=True)
class Capture:
    name: str  # the file's path below its camera's folder, or as the user gave it
    identity: Identity
    digest: str  # of the picture, whatever file holds it
    content: Photograph | Rejected

    @property
    def id(self) -> str:
        """A capture is known by its content and its patient."""
        return hashlib.sha256(f"{self.digest}/{self.identity.patient or ''}".encode()).hexdigest()[:32]


def read_capture(data: bytes, name: str, field_pixels: int, pattern: str | None = None) -> Capture:
    """Never raises for a bad file: its `content` is then the rejection. `pattern` is the camera's name pattern."""
    content: Photograph | Rejected
    try:
        content = decode(data, field_pixels)
    except Rejected as rejection:
        content = rejection
    return Capture(name, Identity(), hashlib.sha256(data).hexdigest(), content)
