"""TIFF: is it whole, and the pixels of its first page."""

import struct
import zlib
from contextlib import suppress

import cv2
import numpy as np

from edge_runtime.capture.blanks import has_unwritten_part
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.limits import MAX_FILE_BYTES, MAX_FRAMES, check_limit, check_size
from edge_runtime.capture.picture import Picture, decode_with_opencv, shrink, unfinished
from edge_runtime.capture.tags import ORIENTATION, Directory
from edge_runtime.screening.pyramid import Pixels

SIGNATURES = (b"II*\0", b"MM\0*")

_WIDTH, _HEIGHT, _BITS, _COMPRESSION, _PHOTOMETRIC = 256, 257, 258, 259, 262
_STRIP_STARTS, _SAMPLES, _STRIP_LENGTHS, _PLANAR = 273, 277, 279, 284
_TILE_WIDTH, _TILE_HEIGHT, _TILE_STARTS, _TILE_LENGTHS, _SAMPLE_FORMAT = 322, 323, 324, 325, 339
_UNCOMPRESSED, _LZW, _PACKBITS, _DEFLATE = 1, 5, 32773, (8, 32946)
_RGB = 2
_HOLE = bytes(128)
_PIECE = 2**14


def open_tiff(data: bytes) -> Picture:
    page = Directory.read(data)
    width, height = page.value(_WIDTH, 0), page.value(_HEIGHT, 0)
    check_size(width, height)
    check_size(page.value(_TILE_WIDTH, 1), page.value(_TILE_HEIGHT, 1))
    _check_one_photograph(page)
    bits, compression, samples = page.value(_BITS, 1), page.value(_COMPRESSION, 1), page.value(_SAMPLES, 1)
    if bits not in (8, 16) or samples > 4 or page.value(_SAMPLE_FORMAT, 1) != 1:
        raise Rejected("unsupported", "Only TIFF with 8 or 16 bits to a colour can be read.")
    if compression not in (_UNCOMPRESSED, _LZW, _PACKBITS, *_DEFLATE):
        raise Rejected("unsupported", "Only uncompressed, LZW, Deflate or PackBits TIFF can be read.")

    starts = page.values(_STRIP_STARTS) or page.values(_TILE_STARTS)
    lengths = page.values(_STRIP_LENGTHS) or page.values(_TILE_LENGTHS)
    spans = [(start, start + length) for start, length in zip(starts, lengths, strict=False)]
    if not spans or len(starts) != len(lengths) or not all(0 < start < end <= len(data) for start, end in spans):
        raise unfinished("TIFF")
    check_limit(sum(lengths), MAX_FILE_BYTES, "bytes of pixels")
    view = memoryview(data)
    strips = [view[start:end] for start, end in spans]
    # OpenCV passes over a strip that it cannot decode. LZW and PackBits never give a run of zeros; Deflate may.
    suspects = [view[a:b] for a, b in spans if compression != _UNCOMPRESSED and data.find(_HOLE, a, b) >= 0]
    if suspects and not (compression in _DEFLATE and _inflate(suspects)):
        raise unfinished("TIFF")

    def decode(halvings: int) -> Pixels:
        pixels = _plain_pixels(page, strips) if _is_plain(page) else _decoded_pixels(page)
        if has_unwritten_part(pixels, 8 * pixels.itemsize):
            raise unfinished("TIFF")
        return shrink(pixels, halvings, bits)

    return Picture(width, height, strips, decode, page.value(ORIENTATION, 1))


def _inflate(strips: list[memoryview]) -> bool:
    """Whether each reaches its end with the right checksum. Piece by piece, so that memory stays small."""
    size = 0
    for strip in strips:
        inflater = zlib.decompressobj()
        with suppress(zlib.error):
            for start in range(0, len(strip), _PIECE):
                size += len(inflater.decompress(strip[start : start + _PIECE]))
                check_limit(size, MAX_FILE_BYTES, "bytes of pixels")
        if not inflater.eof:
            return False
    return True


def _check_one_photograph(first: Directory) -> None:
    """Further pages may be thumbnails. Another photograph would go unscreened."""
    page = first
    widths: list[int] = []
    while page.following:
        check_limit(len(widths) + 2, MAX_FRAMES, "pages")
        page = Directory.read(first.data, page.following)
        widths.append(page.value(_WIDTH, 0))
    if 2 * max(widths, default=0) > first.value(_WIDTH, 0):
        raise Rejected("unsupported", "The TIFF has more than one photograph. Export each as a file of its own.")


def _is_plain(page: Directory) -> bool:
    stored = page.value(_COMPRESSION, 1), page.value(_PHOTOMETRIC, 0)
    return stored == (_UNCOMPRESSED, _RGB) and page.value(_SAMPLES, 1) >= 3 and _TILE_STARTS not in page.entries


def _plain_pixels(page: Directory, strips: list[memoryview]) -> Pixels:
    """Uncompressed RGB needs no decoder, and is several times faster without one."""
    width, height, samples = page.value(_WIDTH, 0), page.value(_HEIGHT, 0), page.value(_SAMPLES, 1)
    starts, size = page.values(_STRIP_STARTS), page.value(_BITS, 8) // 8
    in_order = all(start + len(strip) == then for start, strip, then in zip(starts, strips, starts[1:], strict=False))
    if sum(map(len, strips)) < width * height * samples * size:
        raise unfinished("TIFF")
    stored = memoryview(page.data)[starts[0] :] if in_order else b"".join(strips)
    flat: Pixels = np.frombuffer(stored, f"{page.order}u{size}", width * height * samples).astype(
        f"=u{size}", copy=False
    )
    if page.value(_PLANAR, 1) == 2:
        return np.asarray(cv2.merge(list(flat.reshape(samples, height, width)[:3])))
    pixels: Pixels = flat.reshape(height, width, samples)
    return pixels if samples == 3 else cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)


def _decoded_pixels(page: Directory) -> Pixels:
    if page.value(_PLANAR, 1) == 2 and page.value(_BITS, 8) == 16 and page.value(_SAMPLES, 1) > 1:
        raise Rejected("unsupported", "A compressed 16-bit TIFF must not store its colours as separate planes.")
    data = page.data
    if ORIENTATION in page.entries:
        # OpenCV turns a TIFF whatever it is told. Renaming the tag to an unused number leaves that to us.
        position = page.entries[ORIENTATION][2] - 8
        data = data[:position] + struct.pack(f"{page.order}H", 268) + data[position + 2 :]
    return decode_with_opencv(data, "TIFF")
