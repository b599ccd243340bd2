"""Decodes a picture once, at the smallest scale that will do."""

import re
from dataclasses import dataclass

import cv2

from edge_runtime.capture import jpeg, png, tiff
from edge_runtime.capture.dicom import read_dicom
from edge_runtime.capture.elements import is_dicom
from edge_runtime.capture.errors import Rejected
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.limits import MAX_FILE_BYTES, check_limit
from edge_runtime.capture.picture import Picture, unfinished
from edge_runtime.screening.pyramid import Pixels

MAX_HALVINGS = 3  # as far as a JPEG decoder goes; other formats follow it, so that their results agree

_OTHER_PICTURE = re.compile(
    rb"BM....\0\0\0\0|GIF8|RIFF....WEBP|II\+\0|MM\0\+|....ftyp(hei|avif|mif1)|\0\0\0\x0cjP|\xff\x4f\xff\x51", re.DOTALL
)
_TURNS = {3: cv2.ROTATE_180, 6: cv2.ROTATE_90_CLOCKWISE, 8: cv2.ROTATE_90_COUNTERCLOCKWISE}
_MIRRORED = {2: 1, 4: 3, 5: 6, 7: 8}  # the turn after which each is mirrored left to right


@dataclass(frozen=True)
class Photograph:
    pixels: Pixels  # upright, RGB, uint8; perhaps read-only
    scale: float  # pixels of the upright source for each of these


def decode(data: bytes, field_pixels: int) -> Photograph:
    """The picture, halved as often as leaves its shorter side at least `field_pixels`. Raises Rejected."""
    _, picture = open_picture(data)
    if isinstance(picture, Rejected):
        raise picture
    return develop(picture, field_pixels)


def open_picture(data: bytes) -> tuple[Identity, Picture | Rejected]:
    """Knows the format by its content, and checks limits and completeness. Decodes no pixels."""
    try:
        check_limit(len(data), MAX_FILE_BYTES, "bytes")
        if is_dicom(data):  # first, since its preamble may be a TIFF header
            return read_dicom(data)
        return Identity(), _open_plain(data)
    except Rejected as rejection:
        return Identity(), rejection


def develop(picture: Picture, field_pixels: int) -> Photograph:
    shorter = min(picture.width, picture.height)
    halvings = max(each for each in range(MAX_HALVINGS + 1) if not each or shorter >= field_pixels << each)
    pixels = picture.decoder(halvings)
    turn = _MIRRORED.get(picture.orientation, picture.orientation)
    if turn in _TURNS:
        pixels = cv2.rotate(pixels, _TURNS[turn])
    return Photograph(cv2.flip(pixels, 1) if picture.orientation in _MIRRORED else pixels, 2.0**halvings)


def _open_plain(data: bytes) -> Picture:
    if data.startswith(jpeg.SIGNATURE):
        return jpeg.read_jpeg(data).picture()
    if data.startswith(png.SIGNATURE):
        return png.open_png(data)
    if data.startswith(tiff.SIGNATURES):
        return tiff.open_tiff(data)
    if _OTHER_PICTURE.match(data):
        raise Rejected("unsupported", "The picture's format cannot be read. Export JPEG, PNG, TIFF or DICOM.")
    written = data[:16].rstrip(b"\0")
    if any(each.startswith(written) for each in (jpeg.SIGNATURE, png.SIGNATURE, *tiff.SIGNATURES)):
        raise unfinished("file")
    raise Rejected("not_an_image", "The file is not a JPEG, PNG, TIFF or DICOM picture.")
