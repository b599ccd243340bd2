"""How the files of an existing folder would be read. Nothing is screened or written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.names import is_capture_name, read_name
from edge_runtime.capture.reader import Capture, read_captures
from edge_runtime.capture.twins import Twins

_FIELD_PIXELS = 512

Treatment = Literal["screened", "duplicate", "held", "rejected", "ignored", "unreadable"]


@dataclass(frozen=True)
class Entry:
    name: str
    treatment: Treatment
    detail: str | None = None
    identity: Identity = field(default_factory=Identity)
    patterns: tuple[str, ...] = ()


def names_in(folder: Path) -> list[str]:
    """Every file below the folder, oldest first."""
    files = [(path.stat().st_mtime_ns, path) for path in folder.rglob("*") if path.is_file()]
    return [path.relative_to(folder).as_posix() for _, path in sorted(files)]


def survey(folder: Path, names: Iterable[str], pattern: str | None) -> Iterator[Entry]:
    twins = Twins()
    first_names: dict[str, str] = {}
    for name in names:
        if not is_capture_name(name):
            yield Entry(name, "ignored", "Not the name of a capture.")
            continue
        try:
            captures = read_captures(folder / name, name, _FIELD_PIXELS, pattern)
        except OSError as error:
            yield Entry(name, "unreadable", f"{error.strerror}.")
            continue
        if not captures:
            yield Entry(name, "ignored", "Not a table of RNFL thickness.")
        for capture in map(twins.unite, captures):
            treatment, detail = _treatment(capture, first_names.setdefault(capture.id, name))
            yield Entry(name, treatment, detail, capture.identity, read_name(name, pattern).patterns)


def _treatment(capture: Capture, first_name: str) -> tuple[Treatment, str | None]:
    if isinstance(capture.content, Rejected):
        if capture.companion:
            return "ignored", capture.content.detail
        return "rejected", f"{capture.content.reason}: {capture.content.detail}"
    if capture.identity.patient_conflict:
        return "held", "The header and the name give different patients."
    return ("screened", None) if first_name == capture.name else ("duplicate", f"Of {first_name}")
