"""Makes one camera's photographs look like those of many."""

import math
from dataclasses import replace

import cv2
import numpy as np
import simplejpeg
from numpy.random import Generator

from edge_runtime.screening.field import Field
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.views import Recolour, Window

_LEVELS = np.linspace(0, 1, 256)[:, None]


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def smooth_noise(rng: Generator, size: int, cells: int) -> Pixels:
    """A size x size float32 map from about 0 to 1, with `cells` bumps each way."""
    return cv2.resize(rng.random((cells, cells), np.float32), (size, size), interpolation=cv2.INTER_CUBIC)


def jitter(rng: Generator, window: Window, *, shift: float, zoom: float, turn: float) -> Window:
    """Moves, scales, turns and perhaps mirrors a window. `shift` is a share of its width."""
    scale, stretch = math.exp(rng.uniform(-zoom, zoom)), math.exp(rng.uniform(-0.03, 0.03))
    return Window(
        window.x + rng.uniform(-shift, shift) * 2 * window.half_width,
        window.y + rng.uniform(-shift, shift) * 2 * window.half_height,
        window.half_width * scale * stretch * rng.choice([-1, 1]),
        window.half_height * scale / stretch,
        rng.uniform(-turn, turn),
    )


def narrower(rng: Generator, field: Field, share: float, towards: tuple[float, float] | None = None) -> Field:
    """The field of a camera with a smaller angle, aimed at random or as nearly as it can at a point."""
    radii = np.array([field.radius_x, field.radius_y])
    aim = rng.normal(0, 0.15, 2) + (0 if towards is None else (np.array(towards) - (field.x, field.y)) / radii)
    aim *= min(1.0, (1.0 - share) / float(np.hypot(*aim)))
    x, y = (field.x, field.y) + aim * radii
    return replace(field, x=x, y=y, radius_x=field.radius_x * share, radius_y=field.radius_y * share)


def clipped(rng: Generator, field: Field) -> Field:
    """The field on a sensor that is too low for it."""
    left, top, right, bottom = field.bounds
    reach = field.radius_y * rng.uniform(0.72, 1.0)
    return replace(field, bounds=(left, max(top, field.y - reach), right, min(bottom, field.y + reach)))


def another_camera(rng: Generator, strength: float = 1.0, softest: float = 1.2) -> Recolour:
    """Colour response, lighting, optics, sensor noise and compression. `softest` is a blur's sigma in pixels."""

    def recolour(pixels: Pixels) -> Pixels:
        pixels = _colour_response(rng, pixels, strength)
        if rng.random() < 0.5:
            pixels = _uneven_light(rng, pixels, strength)
        optics = rng.random()
        if optics < 0.35:
            pixels = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.3, 1.0) * softest)
        elif optics < 0.6:
            amount = rng.uniform(0.2, 1.2)
            pixels = cv2.addWeighted(
                pixels, 1 + amount, cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.7, 2)), -amount, 0
            )
        if rng.random() < 0.3:
            grain = rng.integers(0, 256, pixels.shape, np.uint8)
            amount = rng.uniform(1, 6) * strength / 128
            pixels = cv2.addWeighted(pixels, 1, grain, amount, -128 * amount)
        if rng.random() < 0.3:
            packed = simplejpeg.encode_jpeg(pixels, int(rng.integers(55, 95)), colorsubsampling="420")
            pixels = simplejpeg.decode_jpeg(packed)
        return pixels

    return recolour


def dust(rng: Generator, pixels: Pixels) -> Pixels:
    """Soft grey specks and reflections of the lens, which are no lesions."""
    size = len(pixels)
    pixels = pixels.copy()
    for _ in range(rng.integers(1, 5)):
        radius = max(2, int(size * log_uniform(rng, 0.008, 0.05)))
        x, y = rng.integers(radius * 2, size - radius * 2, 2)
        spot: Pixels = np.zeros((radius * 4, radius * 4), np.float32)
        cv2.circle(spot, (radius * 2, radius * 2), radius, (1.0,), -1 if rng.random() < 0.7 else max(1, radius // 3))
        spot = cv2.GaussianBlur(spot, (0, 0), radius * rng.uniform(0.2, 0.45))[..., None]
        patch = pixels[y - radius * 2 : y + radius * 2, x - radius * 2 : x + radius * 2]
        glare = rng.uniform(8, 45) * rng.uniform(0.7, 1.0, 3) * (0.8, 0.9, 1.1)
        change = -patch.astype(np.float32) * rng.uniform(0.05, 0.25) if rng.random() < 0.5 else glare
        patch[:] = np.clip(patch + spot * change, 0, 255)
    return pixels


def _colour_response(rng: Generator, pixels: Pixels, strength: float) -> Pixels:
    saturation = math.exp(rng.uniform(-0.45, 0.25) * strength)
    mixing = (
        saturation * np.eye(3)
        + (1 - saturation) * np.array([0.4, 0.45, 0.15])
        + rng.normal(0, 0.025 * strength, (3, 3))
    )
    gamma = np.exp((rng.uniform(-0.3, 0.3) + rng.uniform(-0.12, 0.12, 3)) * strength)
    gain = np.exp((rng.uniform(-0.45, 0.25) + rng.uniform(-0.15, 0.15, 3)) * strength)
    veil = rng.uniform(0, 0.25 * strength) * (rng.random() < 0.3)
    curve = _LEVELS**gamma * gain * (1 - veil) + veil * rng.uniform(0.3, 0.6, 3)
    return cv2.LUT(cv2.transform(pixels, mixing), np.clip(curve * 255, 0, 255).astype(np.uint8)[:, None])


def _uneven_light(rng: Generator, pixels: Pixels, strength: float) -> Pixels:
    y, x = np.mgrid[-1:1:24j, -1:1:24j]
    vignette = rng.uniform(-0.15, 0.5) * ((x - rng.normal(0, 0.25)) ** 2 + (y - rng.normal(0, 0.25)) ** 2)
    gain = np.exp((0.5 * (smooth_noise(rng, 24, 3) - 0.5) - vignette) * strength)
    gain_map = cv2.resize(np.clip(gain * 128, 0, 255).astype(np.uint8), pixels.shape[1::-1])
    return cv2.multiply(pixels, cv2.cvtColor(gain_map, cv2.COLOR_GRAY2RGB), scale=1 / 128)
