"""The outline of a DICOM file, found without recursion and within limits, before pydicom sees any of it."""

import struct
from dataclasses import dataclass

from edge_runtime.capture.limits import MAX_NESTING, MAX_PARTS, check_limit, too_many
from edge_runtime.capture.picture import unfinished

_PREFIX_END = 132
_CLASS, _SYNTAX, _PIXEL_DATA = 0x00020002, 0x00020010, 0x7FE00010
_ITEM, _ITEM_END, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_UNDEFINED = 0xFFFFFFFF
_LONG = frozenset(b"OB OD OF OL OV OW SQ SV UC UN UR UT UV".split())


@dataclass(frozen=True)
class Meta:
    sop_class: str  # empty, like `syntax`, in a bare data set
    syntax: str
    end: int


@dataclass(frozen=True)
class Element:
    tag: int
    vr: bytes  # empty if implicit
    position: int
    start: int  # of its value
    end: int | None  # None where a delimiter ends it


def is_dicom(data: bytes) -> bool:
    """With its prefix, or starting at its first element, as old exports do."""
    bare = data.startswith((b"\x02\x00\x00\x00", b"\x02\x00\x01\x00", b"\x08\x00")) and data[3:4] == data[7:8] == b"\0"
    return bare or data[128:_PREFIX_END] == b"DICM"


def read_meta(data: bytes) -> Meta:
    position, values = _PREFIX_END if data[128:_PREFIX_END] == b"DICM" else 0, {}
    while data.startswith(b"\x02\x00", position):
        element = _element(data, position, "<", explicit=True)
        if element.end is None or element.end > len(data) or element.tag in values:
            raise unfinished("DICOM file")
        values[element.tag] = data[element.start : min(element.end, element.start + 64)].strip(b"\0 ").decode("latin-1")
        position = element.end
    return Meta(values.get(_CLASS, ""), values.get(_SYNTAX, ""), position)


def find_pixel_data(data: bytes, position: int, order: str) -> Element | None:
    """Walks the data set from `position` as far as its own pixel data; an icon's lies deeper."""
    explicit = _is_vr(data[position + 4 : position + 6])  # whatever the syntax claims, as in pydicom
    item = struct.pack(f"{order}HH", _ITEM >> 16, _ITEM & 0xFFFF)
    inside: list[Element] = []  # sequences and their items, by turns
    for _ in range(MAX_PARTS):
        while inside and inside[-1].end is not None and position >= inside[-1].end:
            inside.pop()
        if position == len(data) and not inside:
            return None
        element = _element(data, position, order, explicit=explicit)
        if element.tag == _PIXEL_DATA and not inside:
            return element
        if element.tag == 0 or (element.end or 0) > len(data):
            raise unfinished("DICOM file")
        if element.tag in (_ITEM_END, _SEQUENCE_END):
            del inside[-1:]
            position = element.start
        elif element.end is None or _holds_elements(element, inside, data.startswith(item, element.start)):
            inside.append(element)
            check_limit((len(inside) + 1) // 2, MAX_NESTING, "DICOM sequences one inside another")
            position = element.start
        else:
            position = element.end
    raise too_many(MAX_PARTS, "DICOM elements")


def join_fragments(data: bytes, position: int) -> bytes:
    """The compressed frame in encapsulated pixel data whose value starts at `position`."""
    view, items = memoryview(data), []
    while (item := _element(data, position, "<", explicit=False)).tag == _ITEM and item.end is not None:
        items.append(view[item.start : item.end])
        check_limit(len(items), MAX_PARTS, "DICOM fragments")
        position = item.end
    if item.tag != _SEQUENCE_END:
        raise unfinished("DICOM file")
    return b"".join(items[1:])  # the first is a table of offsets


def _holds_elements(element: Element, inside: list[Element], starts_with_item: bool) -> bool:
    if element.tag == _ITEM:
        return bool(inside) and inside[-1].tag != _PIXEL_DATA and inside[-1].vr in (b"SQ", b"UN", b"")
    return element.vr == b"SQ" or (not element.vr and starts_with_item)


def _is_vr(letters: bytes) -> bool:
    return letters.isalpha() and letters.isupper()


def _element(data: bytes, position: int, order: str, *, explicit: bool) -> Element:
    try:
        group, number, vr, length = struct.unpack_from(f"{order}HH2sH", data, position)
        start = position + 8
        if not explicit or group == _ITEM >> 16 or not _is_vr(vr):
            vr, length = b"", struct.unpack_from(f"{order}I", data, position + 4)[0]
        elif vr in _LONG:
            length, start = struct.unpack_from(f"{order}I", data, start)[0], start + 4
    except struct.error:
        raise unfinished("DICOM file") from None
    return Element(group << 16 | number, vr, position, start, None if length == _UNDEFINED else start + length)
