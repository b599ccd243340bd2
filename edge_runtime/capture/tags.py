"""The numeric tags of a TIFF directory. EXIF is one too."""

import struct
from dataclasses import dataclass

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.limits import MAX_PARTS, check_limit
from edge_runtime.capture.picture import unfinished

ORIENTATION = 274
_FORMATS = {1: "B", 3: "H", 4: "I"}


@dataclass(frozen=True)
class Directory:
    order: str  # of bytes, as struct spells it
    data: bytes
    entries: dict[int, tuple[int, int, int]]  # kind, count and where the value field lies, by tag
    following: int  # where the next directory lies, or 0

    @classmethod
    def read(cls, data: bytes, start: int | None = None) -> "Directory":
        """The first directory, unless `start` is given. Raises Rejected where the data end too soon."""
        order = "<" if data.startswith(b"II") else ">"
        start = start or _unpack(f"{order}I", data, 4)[0]
        end = start + 2 + 12 * _unpack(f"{order}H", data, start)[0]
        entries = {}
        for position in range(start + 2, end, 12):
            tag, kind, count = _unpack(f"{order}HHI", data, position)
            entries[tag] = (kind, count, position + 8)
        return cls(order, data, entries, _unpack(f"{order}I", data, end)[0])

    def values(self, tag: int) -> tuple[int, ...]:
        kind, count, position = self.entries.get(tag, (0, 0, 0))
        if kind not in _FORMATS:
            return ()
        check_limit(count, MAX_PARTS, "values in one tag")
        layout = f"{self.order}{count}{_FORMATS[kind]}"
        if struct.calcsize(layout) > 4:
            (position,) = _unpack(f"{self.order}I", self.data, position)
        return _unpack(layout, self.data, position)

    def value(self, tag: int, default: int) -> int:
        return next(iter(self.values(tag)), default)


def exif_orientation(exif: bytes) -> int:
    """Broken metadata do not spoil a photograph: it is then taken as upright."""
    try:
        return Directory.read(exif).value(ORIENTATION, 1)
    except Rejected:
        return 1


def _unpack(layout: str, data: bytes, position: int) -> tuple[int, ...]:
    if position + struct.calcsize(layout) > len(data):
        raise unfinished("TIFF")
    return struct.unpack_from(layout, data, position)
