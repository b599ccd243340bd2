"""Decodes a picture once, at the smallest scale that will do."""

from dataclasses import dataclass

import cv2
import numpy as np
import simplejpeg

from edge_runtime.capture.errors import Rejected
from edge_runtime.screening.pyramid import Pixels


@dataclass(frozen=True)
class Photograph:
    pixels: Pixels  # upright, RGB, uint8
    scale: float  # pixels of the upright source for each of these


def decode(data: bytes, field_pixels: int) -> Photograph:
    """The picture, halved as often as leaves its shorter side at least `field_pixels`. Raises Rejected."""
    if not data.startswith(b"\xff\xd8"):
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None
        if pixels is None:
            raise Rejected("not_an_image", "The file is not a JPEG, PNG or TIFF picture.")
        return Photograph(pixels, 1.0)
    try:
        height, width, _, _ = simplejpeg.decode_jpeg_header(data)
        scale = max(each for each in (1, 2, 4, 8) if each == 1 or min(height, width) >= field_pixels * each)
        return Photograph(
            simplejpeg.decode_jpeg(data, min_height=-(-height // scale), min_width=-(-width // scale)), scale
        )
    except ValueError as error:
        raise Rejected("damaged", f"The JPEG cannot be decoded: {error}.") from error
