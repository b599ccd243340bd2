"""The codes and the words that upstream documents share."""

from typing import NamedTuple

from edge_runtime.ledger.records import VisitRecord
from edge_runtime.record import DISCLAIMER, Eye


class Code(NamedTuple):
    scheme: str  # as DICOM abbreviates it
    value: str
    meaning: str


LOCAL = "99FUNDUS"


def local(name: str) -> Code:
    return Code(LOCAL, name, name.replace("_", " ").capitalize())


SCREENING = Code("SCT", "134395001", "Diabetic retinopathy screening")
SIDES: dict[Eye, Code] = {"right": Code("SCT", "24028007", "Right"), "left": Code("SCT", "7771000", "Left")}
SEVERITY: dict[Eye, Code] = {
    "left": Code("LN", "71490-7", "Left eye diabetic retinopathy severity"),
    "right": Code("LN", "71491-5", "Right eye diabetic retinopathy severity"),
}
GRADES = (
    Code("LN", "LA18643-9", "No apparent retinopathy"),
    Code("LN", "LA18644-7", "Mild non-proliferative retinopathy"),
    Code("LN", "LA18645-4", "Moderate non-proliferative retinopathy"),
    Code("LN", "LA18646-2", "Severe non-proliferative retinopathy"),
    Code("LN", "LA18648-8", "Proliferative retinopathy"),
)
CUP_TO_DISC: dict[Eye, Code] = {
    "left": Code("LN", "71484-0", "Left cup-to-disc ratio"),
    "right": Code("LN", "71485-7", "Right cup-to-disc ratio"),
}
RNFL_THICKNESS: dict[Eye, Code] = {
    "left": Code("LN", "86290-4", "Left mean nerve fibre layer thickness"),
    "right": Code("LN", "86301-9", "Right mean nerve fibre layer thickness"),
}
IMAGE_QUALITY = Code("DCM", "111101", "Image Quality")
ALGORITHM_NAME = Code("DCM", "111001", "Algorithm Name")
ALGORITHM_VERSION = Code("DCM", "111003", "Algorithm Version")


def severity_of(visit: VisitRecord, eye: Eye) -> Code | None:
    finding = visit["eyes"][eye]["findings"].get("retinopathy")
    grade = finding.get("grade") if finding else None
    # A bundle with another scale must not have its grades read as these.
    is_usual = finding and grade is not None and grade < len(GRADES) and (grade >= 2) == finding["positive"]
    return GRADES[grade] if is_usual and grade is not None else None


def quality_of(visit: VisitRecord, eye: Eye) -> Code:
    summary = visit["eyes"][eye]
    return local("gradable" if summary["gradable"] else "ungradable" if summary["captures"] else "not_photographed")


def is_withdrawn(visit: VisitRecord) -> bool:
    """It was sent before, and all its captures have since gone to another patient."""
    return visit["revision"] > 1 and not visit["captures"]


def conclusion(visit: VisitRecord) -> str:
    notes = ", ".join([*visit["reasons"], *visit["flags"]])
    verdict = f"{visit['outcome'].capitalize()}{f': {notes}' if notes else ''}.".replace("_", " ")
    withdrawn = "Withdrawn: the photographs were another patient's."
    return f"{withdrawn if is_withdrawn(visit) else verdict} An automatic, preliminary result. {DISCLAIMER}"
