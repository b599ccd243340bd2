"""What a DICOM header says of the patient and the picture."""

import io
import logging
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity, known_patient
from edge_runtime.record import Eye

# pydicom quotes the values that it dislikes, and those may be a patient's.
logging.getLogger("pydicom").propagate = False
warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")

_KEYWORDS = [
    *("PatientID", "ImageLaterality", "Laterality"),
    *("AcquisitionDateTime", "AcquisitionDate", "AcquisitionTime", "ContentDate", "ContentTime", "StudyDate"),
    *("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"),
    *("Modality", "ImageType", "HorizontalFieldOfView", "ManufacturerModelName"),
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration"),
    *("BitsAllocated", "BitsStored", "PixelRepresentation"),
]
_EYES: dict[str, Eye] = {"R": "right", "OD": "right", "L": "left", "OS": "left"}


@dataclass(frozen=True)
class Header:
    values: dict[str, str]  # by keyword; several values are joined with a backslash, as in the file

    @classmethod
    def read(cls, data: bytes) -> "Header":
        """`data` is a file up to its pixel data."""
        from pydicom import dcmread
        from pydicom.multival import MultiValue

        try:
            dataset = dcmread(io.BytesIO(data), force=True, specific_tags=list(_KEYWORDS))
            found = {keyword: dataset.get(keyword) for keyword in _KEYWORDS}
        except Exception:  # pydicom has no one kind of error, and its messages quote the header
            raise Rejected("damaged", "The DICOM header cannot be read.") from None
        lists = {key: each if isinstance(each, MultiValue) else [each] for key, each in found.items()}
        return cls({key: "\\".join(map(str, each)).strip() for key, each in lists.items() if found[key] is not None})

    def text(self, keyword: str) -> str:
        return self.values.get(keyword, "")

    def number(self, keyword: str, default: int = 0) -> int:
        try:
            return round(float(self.text(keyword) or default))
        except (ValueError, OverflowError):
            raise Rejected("damaged", f"The DICOM header's {keyword} is not a number.") from None

    def identity(self) -> Identity:
        patient = self.text("PatientID")
        return Identity(
            # Two identifiers that differ only in undecodable characters would read as one.
            patient=None if "\N{REPLACEMENT CHARACTER}" in patient else known_patient(patient),
            eye=_EYES.get((self.text("ImageLaterality") or self.text("Laterality")).upper()),
            taken=self._taken(),
            study_uid=self._uid("StudyInstanceUID"),
            series_uid=self._uid("SeriesInstanceUID"),
            instance_uid=self._uid("SOPInstanceUID"),
            class_uid=self._uid("SOPClassUID"),
        )

    def _uid(self, keyword: str) -> str | None:
        return self.text(keyword) if re.fullmatch(r"[0-9.]{1,64}", self.text(keyword)) else None

    def _taken(self) -> datetime | date | None:
        stamps = [
            self.text("AcquisitionDateTime"),
            self.text("AcquisitionDate") + self.text("AcquisitionTime"),
            self.text("ContentDate") + self.text("ContentTime"),
            self.text("StudyDate"),  # a study's time is not its photographs'
        ]
        for stamp in stamps:
            if found := re.match(r"(\d{4})(\d\d)(\d\d)(?:(\d\d):?(\d\d):?(\d\d)?)?", stamp):
                year, month, day, hour, minute, second = (int(each or 0) for each in found.groups())
                with suppress(ValueError):
                    return datetime(year, month, day, hour, minute, second) if found[4] else date(year, month, day)
        return None
