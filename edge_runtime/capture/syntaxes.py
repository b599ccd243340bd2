"""The DICOM classes and transfer syntaxes that hold photographs we can read."""

from typing import Literal

_STORAGE = "1.2.840.10008.5.1.4.1.1"

PHOTOGRAPH_CLASSES = {
    f"{_STORAGE}.77.1.5.1": "Ophthalmic Photography 8 Bit",
    f"{_STORAGE}.77.1.5.2": "Ophthalmic Photography 16 Bit",
    f"{_STORAGE}.77.1.4": "VL Photographic",
    f"{_STORAGE}.7": "Secondary Capture",
    f"{_STORAGE}.7.4": "Multi-frame True Color Secondary Capture",
}
WIDE_FIELD_CLASSES = (f"{_STORAGE}.77.1.5.5", f"{_STORAGE}.77.1.5.6")

IMPLICIT_LITTLE_ENDIAN = "1.2.840.10008.1.2"
BIG_ENDIAN = "1.2.840.10008.1.2.2"
SYNTAXES: dict[str, Literal["native", "jpeg", "jpeg2000"]] = {
    IMPLICIT_LITTLE_ENDIAN: "native",
    "1.2.840.10008.1.2.1": "native",
    BIG_ENDIAN: "native",
    "1.2.840.10008.1.2.4.50": "jpeg",  # baseline
    "1.2.840.10008.1.2.4.51": "jpeg",  # extended
    "1.2.840.10008.1.2.4.57": "jpeg",  # lossless
    "1.2.840.10008.1.2.4.70": "jpeg",  # lossless, first-order prediction
    "1.2.840.10008.1.2.4.90": "jpeg2000",  # lossless
    "1.2.840.10008.1.2.4.91": "jpeg2000",
}
