"""A DICOM file's patient and picture."""

from dataclasses import replace

import cv2
import numpy as np

from edge_runtime.capture.blanks import has_unwritten_part
from edge_runtime.capture.colours import from_ycbcr, true_colours
from edge_runtime.capture.dicom_header import Header
from edge_runtime.capture.elements import Element, find_pixel_data, join_fragments, read_meta
from edge_runtime.capture.errors import Reason, Rejected
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.jpeg import read_jpeg
from edge_runtime.capture.jpeg2000 import open_jpeg2000
from edge_runtime.capture.limits import MAX_FRAMES, check_limit, check_size
from edge_runtime.capture.picture import Decoder, Picture, shrink, unfinished
from edge_runtime.capture.syntaxes import (
    BIG_ENDIAN,
    IMPLICIT_LITTLE_ENDIAN,
    PHOTOGRAPH_CLASSES,
    SYNTAXES,
    WIDE_FIELD_CLASSES,
)
from edge_runtime.screening.pyramid import Pixels

MAX_FIELD_DEGREES = 70

_DEFLATED = "1.2.840.10008.1.2.1.99"
_OTHER_LIGHT = frozenset({"REDFREE", "RED", "BLUE", "GREEN", "FA", "ICG", "FAF", "AF", "IR", "INFRARED"})
_COMPANION_MODALITIES = frozenset({"DOC", "SR", "OPT", "OPM", "OPV"})  # a Secondary Capture of a report or a scan


class Companion(Rejected):
    """Something that a camera stores beside its photographs."""

    def __init__(
        self,
        reason: Reason = "unsupported",
        detail: str = "The DICOM object is raw data, a scan or a report, not a photograph.",
    ) -> None:
        super().__init__(reason, detail)


def is_companion(head: bytes) -> bool:
    """Judged from the start of a file, so that it holds for one that is unfinished or too large to read."""
    try:
        meta = read_meta(head)
    except Rejected:
        return False
    # The syntax follows the class. Without it, the class may be the stump of a photograph's.
    return bool(meta.syntax) and _is_companion_class(meta.sop_class)


def read_dicom(data: bytes) -> tuple[Identity, Picture | Rejected]:
    """The identity is kept even where the picture is refused."""
    identity = Identity()
    try:
        meta = read_meta(data)
        syntax = meta.syntax or IMPLICIT_LITTLE_ENDIAN
        if meta.end == len(data):
            raise unfinished("DICOM file")
        if syntax == _DEFLATED:
            raise _unsupported_syntax()
        pixel_data = find_pixel_data(data, meta.end, ">" if syntax == BIG_ENDIAN else "<")
        header = Header.read(data[: pixel_data.position] if pixel_data else data)
        identity = header.identity()
        sop_class = meta.sop_class or header.text("SOPClassUID")
        if _is_companion_class(sop_class) or header.text("Modality") in _COMPANION_MODALITIES:
            raise Companion
        if pixel_data is None:
            raise unfinished("DICOM file")
        _check_kind(header, sop_class)
        return identity, _open(data, pixel_data, header, syntax)
    except Rejected as rejection:
        return identity, Companion() if is_companion(data) else rejection


def _is_companion_class(sop_class: str) -> bool:
    return bool(sop_class) and sop_class not in (*PHOTOGRAPH_CLASSES, *WIDE_FIELD_CLASSES)


def _unsupported_syntax() -> Rejected:
    return Rejected("unsupported", "Only uncompressed, JPEG, JPEG lossless and JPEG 2000 DICOM can be read.")


def _check_kind(header: Header, sop_class: str) -> None:
    frames = header.number("NumberOfFrames", 1)
    check_limit(frames, MAX_FRAMES, "frames")
    check_size(header.number("Columns"), header.number("Rows"))
    if frames > 1:
        raise Rejected("unsupported", "The DICOM file has more than one frame. Export each as a file of its own.")
    if (
        sop_class in WIDE_FIELD_CLASSES
        or header.number("HorizontalFieldOfView") > MAX_FIELD_DEGREES
        or "CLARUS" in header.text("ManufacturerModelName").upper()
    ):
        raise Rejected("unsupported", "The header says that this is a wide-field picture.")
    if header.number("SamplesPerPixel") != 3 or _OTHER_LIGHT & set(header.text("ImageType").upper().split("\\")[2:]):
        raise Rejected("unsupported", "The header says that this is not a colour photograph in white light.")


def _open(data: bytes, pixel_data: Element, header: Header, syntax: str) -> Picture:
    if syntax not in SYNTAXES:
        raise _unsupported_syntax()
    if (SYNTAXES[syntax] == "native") == (pixel_data.end is None):
        raise Rejected("damaged", "The pixel data are not in the transfer syntax that the file states.")
    # JPEG 2000 undoes YBR_ICT and YBR_RCT by itself.
    ycbcr = header.text("PhotometricInterpretation") in ("YBR_FULL", "YBR_FULL_422")
    if SYNTAXES[syntax] == "native":
        return _open_native(data, pixel_data, header, ycbcr=ycbcr, big_endian=syntax == BIG_ENDIAN)
    frame = join_fragments(data, pixel_data.start)
    if SYNTAXES[syntax] == "jpeg2000":
        picture = open_jpeg2000(frame)
        return replace(picture, decoder=_in_true_colours(picture.decoder, ycbcr))
    jpeg = read_jpeg(frame)
    # A lossy stream knows its colours better than the header around it. A lossless one rarely states them.
    labelled = ycbcr if jpeg.lossless else jpeg.ycbcr
    return replace(
        jpeg.picture(), decoder=lambda halvings: true_colours(lambda convert: jpeg.decode(halvings, convert), labelled)
    )


def _in_true_colours(components: Decoder, ycbcr: bool) -> Decoder:
    def decode(halvings: int) -> Pixels:
        stored = components(halvings)
        return true_colours(lambda convert: from_ycbcr(stored) if convert else stored, ycbcr)

    return decode


def _open_native(data: bytes, pixel_data: Element, header: Header, *, ycbcr: bool, big_endian: bool) -> Picture:
    width, height, allocated = header.number("Columns"), header.number("Rows"), header.number("BitsAllocated")
    bits = header.number("BitsStored", allocated)
    if allocated not in (8, 16) or not 8 <= bits <= allocated or header.number("PixelRepresentation"):
        raise Rejected("unsupported", "Only unsigned pixels with 8 to 16 bits to a colour can be read.")
    stored = memoryview(data)[pixel_data.start : pixel_data.end]
    plane = width * height * allocated // 8
    # Some converters keep the label YBR_FULL_422 on pixels that they have expanded.
    paired = header.text("PhotometricInterpretation") == "YBR_FULL_422" and len(stored) < 3 * plane and not width % 2
    length = plane * (2 if paired else 3)
    if pixel_data.start + len(stored) != pixel_data.end or len(stored) < length:
        raise unfinished("DICOM file")
    if len(stored) > length + height or (big_endian and len(stored) % 2):
        raise Rejected("damaged", "The pixel data are longer than the header's rows and columns allow.")
    planar = header.number("PlanarConfiguration") == 1

    def components(halvings: int) -> Pixels:
        flat: Pixels = np.frombuffer(stored, np.uint8)
        pixels: Pixels
        if big_endian and pixel_data.vr == b"OW":
            flat = flat.view(np.uint16).byteswap().view(np.uint8)
        flat = flat[:length].view(f"<u{allocated // 8}")
        if paired:
            pixels = flat.reshape(-1, 4).take([0, 2, 3, 1, 2, 3], axis=1).reshape(height, width, 3)
        else:
            pixels = cv2.merge(list(flat.reshape(3, height, width))) if planar else flat.reshape(height, width, 3)
        if has_unwritten_part(pixels, bits):
            raise unfinished("DICOM file")
        return shrink(pixels, halvings, bits)

    return Picture(width, height, [stored[:length]], _in_true_colours(components, ycbcr))
