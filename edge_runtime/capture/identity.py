"""Whose photograph it is."""

import hashlib
from dataclasses import dataclass, replace
from datetime import date, datetime

from edge_runtime.record import Eye

MAX_PATIENT_LENGTH = 64  # as in DICOM
# What cameras write when no one typed an identifier. Taken as one, it would join strangers into a visit.
_PLACEHOLDERS = frozenset({"anon", "anonymous", "anonymized", "na", "noid", "noname", "none", "null", "unknown"})


@dataclass(frozen=True)
class Identity:
    """What the file's name or header states. Unknown stays unknown."""

    patient: str | None = None
    eye: Eye | None = None
    taken: datetime | date | None = None  # by the camera's clock, with no time zone
    patient_conflict: bool = False  # the header and the name give different patients, so `patient` is None
    # From a DICOM header, for a report that refers to the photograph.
    study_uid: str | None = None
    series_uid: str | None = None
    instance_uid: str | None = None
    class_uid: str | None = None


def capture_id(digest: str, patient: str | None) -> str:
    """A capture is known by its content and its patient."""
    return hashlib.sha256(f"{digest}/{patient or ''}".encode()).hexdigest()[:32]


def known_patient(stated: str | None) -> str | None:
    """The identifier as stated, or None if it identifies no one."""
    stated = (stated or "").strip()
    plain = _plain(stated)
    usable = plain.strip("0") and plain not in _PLACEHOLDERS and len(stated) <= MAX_PATIENT_LENGTH
    return stated if usable and stated.isprintable() else None


def combine(header: Identity, name: Identity) -> Identity:
    """The header's word, with its gaps filled from the name. A disputed patient is unknown."""
    conflict = bool(header.patient and name.patient and _plain(header.patient) != _plain(name.patient))
    return replace(
        header,
        patient=None if conflict else header.patient or name.patient,
        patient_conflict=conflict,
        eye=header.eye or name.eye,
        taken=header.taken or name.taken,
    )


def _plain(patient: str) -> str:
    """A file name cannot hold every character of an identifier, so only letters and digits are compared."""
    return "".join(filter(str.isalnum, patient)).casefold()
