"""JPEG 2000, as DICOM wraps it: is it whole, and its pixels at reduced scale."""

import io
import itertools
import struct

import cv2
import numpy as np

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.limits import MAX_PARTS, check_limit, check_size
from edge_runtime.capture.picture import Picture, shrink, unfinished
from edge_runtime.screening.pyramid import Pixels

_START, _STYLE, _TILE, _END = b"\xff\x4f\xff\x51", b"\xff\x52", b"\xff\x90", b"\xff\xd9"
_HOLE = bytes(256)  # a flat area leaves a zero for each empty packet: tens of them
_MAX_TILES = 4096


def open_jpeg2000(data: bytes) -> Picture:
    try:
        stream = data[data.index(_START) :]  # some writers leave the JP2 boxes in front
        width, height, left, top, tile_width, tile_height = struct.unpack_from(">6I", stream, 8)
        colours, depth = struct.unpack_from(">HB", stream, 40)
        check_size(width, height)
        tiles = -(-width // max(tile_width, 1)) * -(-height // max(tile_height, 1))
        check_limit(tiles, _MAX_TILES, "JPEG 2000 tiles")
        levels, end = _walk(stream, tiles)
    except (ValueError, IndexError, struct.error):
        raise unfinished("JPEG 2000 stream") from None
    if (left, top, colours) != (0, 0, 3) or not 7 <= depth <= 15:
        raise Rejected("unsupported", "Only JPEG 2000 with three unsigned colours of 8 to 16 bits can be read.")
    if stream.find(_HOLE, stream.index(_TILE), end) >= 0:
        raise unfinished("JPEG 2000 stream")

    def decode(halvings: int) -> Pixels:
        from PIL import Jpeg2KImagePlugin

        # The wavelet's halvings are sharper than a JPEG's, which would move the scores, so the last one is ours.
        skipped = max(each for each in range(min(max(halvings - 1, 0), levels) + 1) if _can_skip(each, width, height))
        try:
            with Jpeg2KImagePlugin.Jpeg2KImageFile(io.BytesIO(stream[:end])) as image:
                image.reduce = skipped
                image.load()
                return shrink(_centred(np.asarray(image), skipped), halvings - skipped)
        except (OSError, SyntaxError, ValueError) as error:
            raise Rejected("damaged", "The JPEG 2000 stream cannot be decoded.") from error

    return Picture(width, height, [memoryview(stream)[:end]], decode)


def _centred(pixels: Pixels, skipped: int) -> Pixels:
    """A reduced sample lies on the first pixel of its block, not in the middle."""
    offset = (1 - 0.5**skipped) / 2
    kernel = np.array([0, 1 - offset, offset], np.float32)
    return cv2.sepFilter2D(pixels, -1, kernel, kernel, borderType=cv2.BORDER_REPLICATE) if skipped else pixels


def _can_skip(levels: int, *sides: int) -> bool:
    """Pillow rounds a reduced size to the nearest pixel where the codec rounds it up, and fails if they differ."""
    return all((side + (1 << levels) // 2) >> levels == -(-side >> levels) for side in sides)


def _walk(stream: bytes, tiles: int) -> tuple[int, int]:
    """The number of wavelet levels, and where the stream ends. A decoder would fill what is missing with zeros."""
    position, levels, seen = 2, 0, set()
    for count in itertools.count():
        check_limit(count, MAX_PARTS, "JPEG 2000 segments")
        marker = stream[position : position + 2]
        if marker == _END or not marker.startswith(b"\xff"):
            break
        if marker == _STYLE:
            levels = stream[position + 9]
        if marker == _TILE:
            tile, length = struct.unpack_from(">HI", stream, position + 4)
            seen.add(tile)
            position = position + length if length else stream.index(_END, position)
        else:
            position += 2 + struct.unpack_from(">H", stream, position + 2)[0]
    if marker != _END or len(seen) < tiles:
        raise unfinished("JPEG 2000 stream")
    return levels, position + len(_END)
