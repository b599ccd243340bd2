"""JPEG: is it whole, and its pixels at reduced scale.

The segments are walked to the end marker, so a thumbnail's own end marker and trailing bytes count for nothing.
A hole of zeros is caught in one of two ways. Where the file's Huffman tables give zeros no sensible meaning, a run of
them is damage. Where zeros mean flat blocks, as in a black surround, a hole holds far more blocks than the data that it
replaced, and the strict decoder finds bytes left over.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

import simplejpeg

from edge_runtime.capture.colours import from_ycbcr
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.limits import MAX_PARTS, MAX_SCANS, check_limit, check_size, too_many
from edge_runtime.capture.picture import Picture, shrink, unfinished
from edge_runtime.capture.tags import exif_orientation
from edge_runtime.screening.pyramid import Pixels

SIGNATURE = b"\xff\xd8\xff"

_START, _END_MARKER = b"\xff\xd8", b"\xff\xd9"
_PROGRESSIVE, _LOSSLESS = 0xC2, 0xC3
_HUFFMAN, _END, _SCAN, _JFIF, _EXIF, _ADOBE = 0xC4, 0xD9, 0xDA, 0xE0, 0xE1, 0xEE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {_HUFFMAN, 0xC8, 0xCC}
_MARKER = re.compile(rb"\xff{1,4096}([^\x00\xff])")
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_HOLE = bytes(256)  # half a disk sector
_EMPTY_RUNS = frozenset(range(0x10, 0xF0, 0x10))  # AC symbols that skip many blocks of a progressive scan at once
_ADOBE_SEGMENT = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # its last byte, the colour transform, follows


@dataclass
class Jpeg:
    """A JPEG that was found whole."""

    process: int = 0
    width: int = 0
    height: int = 0
    components: bytes = b""  # their identifiers
    marked_ycbcr: bool | None = None  # by a JFIF or Adobe segment
    orientation: int | None = None
    content: list[memoryview] = field(default_factory=list)

    @property
    def lossless(self) -> bool:
        return self.process == _LOSSLESS

    @property
    def ycbcr(self) -> bool:
        if self.marked_ycbcr is not None:
            return self.marked_ycbcr
        return not self.lossless and self.components != b"RGB"

    def picture(self) -> Picture:
        return Picture(self.width, self.height, self.content, self.decode, self.orientation or 1)

    def decode(self, halvings: int, ycbcr: bool | None = None) -> Pixels:
        """`ycbcr` overrules what the file says of its components."""
        convert = self.ycbcr if ycbcr is None else ycbcr
        # Without the metadata, whose harmless faults would stop a strict decoder.
        stream = b"".join([_START, _ADOBE_SEGMENT, bytes([convert and not self.lossless]), *self.content, _END_MARKER])
        scale = 1 if self.lossless else 2**halvings
        try:
            pixels: Pixels = simplejpeg.decode_jpeg(
                stream, min_height=-(-self.height // scale), min_width=-(-self.width // scale), strict=True
            )
        except ValueError as error:
            raise Rejected("damaged", f"The JPEG cannot be decoded: {str(error).rstrip('.')}.") from error
        if not self.lossless:
            return pixels
        return from_ycbcr(shrink(pixels, halvings)) if convert else shrink(pixels, halvings)


def read_jpeg(data: bytes) -> Jpeg:
    jpeg, view, scans = Jpeg(), memoryview(data), 0
    tables: dict[int, bytes] = {}
    for marker, start, body, end in _segments(data):
        if marker == _EXIF and body.startswith(b"Exif\0") and jpeg.orientation is None:
            jpeg.orientation = exif_orientation(body[6:])
        elif marker == _JFIF and body.startswith(b"JFIF"):
            jpeg.marked_ycbcr = True
        elif marker == _ADOBE and body.startswith(b"Adobe") and jpeg.marked_ycbcr is None:
            jpeg.marked_ycbcr = body[11:12] != b"\0"
        elif marker in _FRAMES:
            _read_frame(jpeg, marker, body)
        elif marker == _HUFFMAN:
            tables.update(_huffman_symbols(body))
        elif marker == _SCAN:
            scans += 1
            check_limit(scans, MAX_SCANS, "JPEG scans")
            if not _may_hold_zeros(body, jpeg.process, tables) and data.find(_HOLE, start, end) >= 0:
                raise unfinished("JPEG")
        if marker < _JFIF:
            jpeg.content.append(view[start:end])
    if not scans or not jpeg.process:
        raise Rejected("damaged", "The JPEG holds no picture.")
    return jpeg


def _segments(data: bytes) -> Iterator[tuple[int, int, bytes, int]]:
    """Each segment's marker, start, body and end. A scan ends after its coded data."""
    position = len(_START)
    for _ in range(MAX_PARTS):
        if not (found := _MARKER.match(data, position)):
            raise unfinished("JPEG")
        marker, after = found[1][0], found.end()
        if marker == _END:
            return
        position = after + max(int.from_bytes(data[after : after + 2], "big"), 2)
        body = data[after + 2 : position]
        if marker == _SCAN:
            following = _END_OF_SCAN.search(data, position)
            position = following.start() if following else len(data)
        if position >= len(data):
            raise unfinished("JPEG")
        yield marker, after - 2, body, position
    raise too_many(MAX_PARTS, "JPEG segments")


def _read_frame(jpeg: Jpeg, marker: int, body: bytes) -> None:
    if jpeg.process or len(body) < 9 or body[0] == 0:
        raise Rejected("damaged", "The JPEG's frame header is broken.")
    bits, jpeg.height, jpeg.width = struct.unpack_from(">BHH", body)
    jpeg.process, jpeg.components = marker, body[6::3]
    check_size(jpeg.width, jpeg.height)
    if marker > _LOSSLESS or bits != 8 or len(jpeg.components) not in (1, 3):
        raise Rejected("unsupported", "Only 8-bit JPEG with Huffman coding can be read, and not in CMYK.")


def _huffman_symbols(body: bytes) -> Iterator[tuple[int, bytes]]:
    """Each table's name and symbols. The code of its first symbol is all zeros."""
    position = 0
    while position + 17 < len(body):
        end = position + 17 + sum(body[position + 1 : position + 17])
        yield body[position], body[position + 17 : end]
        position = end


def _may_hold_zeros(scan: bytes, process: int, tables: dict[int, bytes]) -> bool:
    """Whether an encoder would write a flat area as zeros with the tables that this scan uses."""
    if len(scan) < 6:
        return False
    dc_tables = [tables.get(selector >> 4, b"") for selector in scan[2:-3:2]]
    ac_tables = [tables.get(0x10 | selector & 0x0F, b"") for selector in scan[2:-3:2]]
    dc, ac = (all(each.startswith(b"\0") for each in used) for used in (dc_tables, ac_tables))
    if process != _PROGRESSIVE:
        return dc and (ac or process == _LOSSLESS)
    first_coefficient, refines = scan[-3], scan[-1] >> 4
    if first_coefficient:
        return ac and _EMPTY_RUNS.isdisjoint(ac_tables[0])
    return dc or bool(refines)  # refining DC takes plain bits, and no table
