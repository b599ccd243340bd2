"""Whose a capture is, and whether it is new, known or a correction. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge_runtime.daemon.messages import Reading
from edge_runtime.ledger.captures import Entry
from edge_runtime.ledger.records import Hold

MAY_BE_UNFINISHED = ("damaged", "not_an_image")  # Windows fills a new file with zeros first


@dataclass(frozen=True)
class Filing:
    patient: str | None
    held: Hold | None = None
    corrects: Entry | None = None  # the same picture, filed otherwise
    completes: Entry | None = None  # the same file, which could not be screened before


def same_capture(reading: Reading, standing: Sequence[Entry]) -> Entry | None:
    """Among the results that stand for the same content, the one for the same patient."""
    stated = reading.identity.patient
    return next((each for each in standing if stated in (None, each.stated, each.record["patient"])), None)


def is_worth_redoing(reading: Reading, known: Entry) -> bool:
    """It failed through our fault, or it has been renamed to the eye that its anatomy showed."""
    record = known.record
    other_eye = reading.identity.eye not in (None, record["eye"])
    return record["outcome"] == "failed" or (record["eye_conflict"] and other_eye)


def file_capture(reading: Reading, standing: Sequence[Entry], earlier: Entry | None, triggered: str | None) -> Filing:
    """`earlier` is the result for what the file's name held before; `triggered` is the patient in the chair."""
    stated = reading.identity.patient
    if known := same_capture(reading, standing):
        return Filing(known.record["patient"], known.record["held"], corrects=known)
    if standing and reading.rejection is None:  # two empty files are alike, but are not one picture
        return Filing(stated, corrects=standing[0])
    completes = earlier if earlier and earlier.stated == stated and _was_unreadable(earlier) else None
    if reading.identity.patient_conflict or (stated and triggered and stated.casefold() != triggered.casefold()):
        return Filing(None, {"file": stated, "trigger": triggered}, completes=completes)
    return Filing(triggered or stated, completes=completes)


def _was_unreadable(entry: Entry) -> bool:
    record = entry.record
    broken = record["outcome"] == "failed" or any(each in MAY_BE_UNFINISHED for each in record["reasons"])
    return broken and not record["corrected_by"]
