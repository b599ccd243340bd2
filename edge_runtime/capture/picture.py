"""A picture whose file has been checked and whose pixels are still encoded."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.limits import check_size
from edge_runtime.screening.pyramid import Pixels, Pyramid

Decoder = Callable[[int], Pixels]
"""Gives RGB uint8 pixels, halved so many times. Raises Rejected."""


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    content: Sequence[bytes | memoryview]  # the bytes that make the pixels, without metadata or padding
    decoder: Decoder
    orientation: int = 1  # as in EXIF

    def __post_init__(self) -> None:
        check_size(self.width, self.height)

    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.width}x{self.height}".encode())
        for part in self.content:
            digest.update(part)
        return digest.hexdigest()


def unfinished(kind: str) -> Rejected:
    return Rejected("damaged", f"The {kind} is cut short, or part of it was never written.")


def shrink(pixels: Pixels, halvings: int, bits: int = 8) -> Pixels:
    """Averages blocks, as a JPEG decoder does at reduced scale, and keeps the top 8 of `bits`."""
    small = Pyramid(pixels).level(halvings)
    rows, columns = (-(-whole >> halvings) - kept for whole, kept in zip(pixels.shape[:2], small.shape, strict=False))
    if rows or columns:  # such a decoder keeps a last, partial block
        small = cv2.copyMakeBorder(small, 0, rows, 0, columns, cv2.BORDER_REPLICATE)
    return small if small.dtype == np.uint8 else cv2.convertScaleAbs(small, alpha=255 / (2**bits - 1))


def decode_with_opencv(data: bytes, kind: str) -> Pixels:
    """RGB at the file's own depth, without alpha."""
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise Rejected("damaged", f"The {kind} cannot be decoded.")
    return pixels
