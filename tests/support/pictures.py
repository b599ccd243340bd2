"""One photograph in the file formats that cameras write."""

import io

import cv2
import numpy as np
from PIL import Image


def saved(pixels, kind, **options):
    """As Pillow writes it."""
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def jpeg(pixels, **options):
    return saved(pixels, "JPEG", **{"quality": 95, **options})


def deep(pixels, suffix, *options):
    """With 16 bits to a colour, as OpenCV writes it."""
    return cv2.imencode(suffix, pixels[..., ::-1].astype(np.uint16) * 257, options)[1].tobytes()


def with_alpha(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2, "big") + body


def with_thumbnail(data):
    """A whole small JPEG, end marker and all, inside an EXIF segment."""
    thumbnail = jpeg(np.full((24, 32, 3), 90, np.uint8))
    return data[:2] + segment(0xE1, exif(1).tobytes() + thumbnail) + data[2:]


def without_colour_marks(data):
    """Without the JFIF or Adobe segment that Pillow puts first."""
    return data[:2] + data[4 + int.from_bytes(data[4:6], "big") :]


def zeroed(data, start, length=None):
    end = len(data) if length is None else min(start + length, len(data))
    return data[:start] + bytes(end - start) + data[end:]
