"""PNG: is it whole, and its pixels."""

import struct
import zlib

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.limits import MAX_PARTS, check_limit, check_size
from edge_runtime.capture.picture import Picture, decode_with_opencv, shrink, unfinished
from edge_runtime.capture.tags import exif_orientation
from edge_runtime.screening.pyramid import Pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_NEEDED = (b"IHDR", b"PLTE", b"IDAT", b"IEND")  # the decoder sees no other chunk, so it inflates and quotes none


def open_png(data: bytes) -> Picture:
    if data[12:16] != b"IHDR" or len(data) < 24:
        raise unfinished("PNG")
    width, height = struct.unpack_from(">II", data, 16)
    check_size(width, height)
    view, position, kind, count, orientation = memoryview(data), len(SIGNATURE), b"", 0, 1
    chunks = []
    while kind != b"IEND":
        count += 1
        check_limit(count, MAX_PARTS, "PNG chunks")
        kind = data[position + 4 : position + 8]
        end = position + 12 + int.from_bytes(data[position : position + 4], "big")
        if end > len(data) or not kind.isalpha():
            raise unfinished("PNG")
        if kind in _NEEDED:
            if zlib.crc32(view[position + 4 : end - 4]) != int.from_bytes(data[end - 4 : end], "big"):
                raise Rejected("damaged", "A checksum in the PNG is wrong: part of it is missing or changed.")
            chunks.append(view[position:end])
        elif kind == b"eXIf":
            orientation = exif_orientation(data[position + 8 : end - 4])
        position = end

    def decode(halvings: int) -> Pixels:
        return shrink(decode_with_opencv(b"".join([SIGNATURE, *chunks]), "PNG"), halvings, bits=16)

    return Picture(width, height, chunks, decode, orientation)
