"""Cuts a model's input out of a photograph. Training, conversion and screening all come through here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge_runtime.bundles.manifest import Clahe, Flatten, View
from edge_runtime.screening.field import Field
from edge_runtime.screening.pyramid import Pixels, Pyramid

Recolour = Callable[[Pixels], Pixels]
"""A change of colours that keeps every pixel in place, such as a camera's calibration."""

_MAX_SHRINK = 1.8  # beyond this a bilinear warp skips pixels, and small lesions with them
_FLATTEN_GRID = 32
_FLATTEN_FLOOR = 16  # added to both sides of the ratio, so that a nearly black channel gives no noise


@dataclass(frozen=True)
class Window:
    """A rectangle of the picture, by its centre. A negative half width mirrors it; `angle` is in radians."""

    x: float
    y: float
    half_width: float
    half_height: float
    angle: float = 0.0

    @classmethod
    def of_field(cls, field: Field) -> "Window":
        return cls(field.x, field.y, field.radius_x, field.radius_y)

    @classmethod
    def of_picture(cls, picture: Pyramid) -> "Window":
        return cls(picture.width / 2, picture.height / 2, picture.width / 2, picture.height / 2)

    @classmethod
    def around(cls, x: float, y: float, width: float, field: Field) -> "Window":
        """A square of retina, which in a squeezed picture is no square of pixels."""
        share = width / 2 / field.radius
        return cls(x, y, share * field.radius_x, share * field.radius_y)

    @cached_property
    def matrix(self) -> Pixels:
        """Takes the window's own coordinates, 0 to 1 each way, to the picture's."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        across, down = self.half_width, self.half_height
        return np.array(
            [
                [2 * across * cos, -2 * across * sin, self.x - across * (cos - sin)],
                [2 * down * sin, 2 * down * cos, self.y - down * (sin + cos)],
            ]
        )

    def to_picture(self, points: Pixels) -> Pixels:
        return np.asarray(points @ self.matrix[:, :2].T + self.matrix[:, 2])

    def from_picture(self, points: Pixels) -> Pixels:
        inverse = cv2.invertAffineTransform(self.matrix)
        return np.asarray(points @ inverse[:, :2].T + inverse[:, 2])


def warp(picture: Pyramid, window: Window, size: int) -> Pixels:
    """The window's pixels at size x size, black beyond the picture."""
    shrink = 2 * min(abs(window.half_width), window.half_height) / size
    level = max(0, math.ceil(math.log2(shrink / _MAX_SHRINK)))
    matrix = window.matrix / (size, size, 1) / 2**level
    # OpenCV counts from pixel centres.
    matrix[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5
    return cv2.warpAffine(picture.level(level), matrix, (size, size), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def field_mask(field: Field, window: Window, size: int) -> Pixels:
    """255 where the window shows the field, 0 elsewhere."""
    mask = np.zeros((size, size), np.uint8)
    corners = np.rint((window.from_picture(field.outline) * size - 0.5) * 16).astype(np.int32)
    cv2.fillConvexPoly(mask, corners, (255,), shift=4)
    return mask


def render(picture: Pyramid, field: Field, window: Window, view: View, recolour: Recolour | None = None) -> Pixels:
    """A model's input: size x size x 3, uint8 RGB."""
    return enhanced(*cut(picture, field, window, view, recolour), view)


def cut(picture: Pyramid, field: Field, window: Window, view: View, recolour: Recolour | None) -> tuple[Pixels, Pixels]:
    """The view before its enhancement, and the mask of what it shows."""
    pixels = warp(picture, window, view.size)
    if recolour is not None:
        pixels = recolour(pixels)
    if view.region == "picture":
        return pixels, np.full(pixels.shape[:2], 255, np.uint8)
    # Burnt-in text and the surround say nothing of the eye, and a network would learn from them.
    mask = field_mask(field, window, view.size)
    return cv2.copyTo(pixels, mask, np.zeros_like(pixels)), mask


def enhanced(pixels: Pixels, mask: Pixels, view: View) -> Pixels:
    if isinstance(view.enhance, Flatten):
        return _flatten(pixels, mask, view.enhance)
    if isinstance(view.enhance, Clahe):
        return _clahe(pixels, view.enhance)
    return pixels


def _flatten(pixels: Pixels, mask: Pixels, settings: Flatten) -> Pixels:
    """Divides each channel by its local mean, which cancels exposure, white balance and vignetting."""

    def smoothed(image: Pixels) -> Pixels:
        while len(image) >= 2 * _FLATTEN_GRID:
            image = Pyramid(image).level(1)
        sigma = settings.blur * len(image)
        return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)

    keep = 1 - _FLATTEN_FLOOR / 255
    mean = smoothed(pixels) * (255 / np.maximum(smoothed(mask), 1))[..., None]
    light = cv2.resize(cv2.convertScaleAbs(mean, alpha=keep, beta=_FLATTEN_FLOOR), pixels.shape[1::-1])
    ratio = cv2.divide(cv2.convertScaleAbs(pixels, alpha=keep, beta=_FLATTEN_FLOOR), light, scale=settings.level)
    if settings.contrast:
        # Haze and a camera's gamma change contrast. The cap keeps the disc and large lesions out of the measure.
        distance = np.minimum(np.abs(ratio[::4, ::4, 1].astype(np.int16) - settings.level), 16)
        gain = settings.contrast / (cv2.mean(distance, np.ascontiguousarray(mask[::4, ::4]))[0] + 1)
        ratio = cv2.addWeighted(ratio, gain, ratio, 0, settings.level * (1 - gain))
    return cv2.copyTo(ratio, mask, np.full_like(ratio, settings.level))


def _clahe(pixels: Pixels, settings: Clahe) -> Pixels:
    equalise = cv2.createCLAHE(settings.clip_limit, (settings.tiles, settings.tiles)).apply
    if settings.channels == "rgb":
        return cv2.merge([equalise(channel) for channel in cv2.split(pixels)])
    lightness, *colour = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB))
    return cv2.cvtColor(cv2.merge([equalise(lightness), *colour]), cv2.COLOR_LAB2RGB)
