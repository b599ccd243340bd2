"""Spoils good photographs in known places and by known amounts, and makes pictures that are no fundus at all."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from edge_runtime.screening.pyramid import Pixels
from training.augment import log_uniform, smooth_noise


def blur(rng: Generator, pixels: Pixels) -> tuple[Pixels, Pixels]:
    """Defocus or motion. Returns the picture, and a map from 0 (gradable) to 1 (not)."""
    size = len(pixels)
    spread = log_uniform(rng, 0.002, 0.025)  # about the blur's sigma, as a share of the field's width
    if rng.random() < 0.3:
        reach = max(1, round(spread * size * 2.6))
        streak, turn = np.zeros((2 * reach + 1,) * 2, np.float32), rng.uniform(0, math.pi)
        step = np.rint(reach * np.array([math.cos(turn), math.sin(turn)])).astype(int)
        cv2.line(streak, (reach - step).tolist(), (reach + step).tolist(), (1.0,))
        blurred = cv2.filter2D(pixels, -1, streak / streak.sum())
    else:
        blurred = cv2.GaussianBlur(pixels, (0, 0), spread * size)
    where = _patch(rng, size) if rng.random() < 0.25 else np.ones((size, size), np.float32)
    return cv2.blendLinear(blurred, pixels, where, 1 - where), _ramp(where, 0.5, 0.9) * _ramp(spread, 0.003, 0.008)


def obscure(rng: Generator, pixels: Pixels) -> tuple[Pixels, Pixels]:
    """Cloudy media, a shadow, an eyelid or flare. Returns the picture, and a map from 0 (gradable) to 1 (not)."""
    size, kind = len(pixels), rng.choice(["haze", "shadow", "flare"])
    everywhere = rng.random() < (0.6 if kind == "haze" else 0.15)
    where = 0.9 + 0.1 * smooth_noise(rng, size, 3) if everywhere else _patch(rng, size)
    lost = np.clip(where * rng.uniform(0.5, 1.08), 0, 0.985).astype(np.float32)
    if kind == "haze":
        cover = cv2.resize(cv2.GaussianBlur(pixels[::8, ::8], (0, 0), rng.uniform(1.5, 5)), (size, size))
        tint = np.full_like(pixels, rng.uniform(60, 170) * rng.uniform((0.9, 0.7, 0.5), (1.1, 0.95, 0.95)))
        greyness = rng.uniform(0, 0.6)
        cover = cv2.addWeighted(cover, 1 - greyness, tint, greyness, 0)
    elif kind == "shadow":
        cover = np.full_like(pixels, rng.uniform(0, 12))
    else:
        cover = np.full_like(pixels, np.minimum(rng.uniform(150, 270) * rng.uniform((0.85, 0.8, 0.6), 1.0), 255))
    severity = _ramp(lost, 0.72, 0.92) if kind == "shadow" else _ramp(lost, 0.55, 0.85)
    return cv2.blendLinear(cover, pixels, lost, 1 - lost), severity


def shade(rng: Generator, pixels: Pixels) -> Pixels:
    """The shadow of a small pupil, or flare, through which the retina still shows."""
    lost = _patch(rng, len(pixels)) * np.float32(rng.uniform(0.4, 0.85))
    cover = np.full_like(pixels, 0 if rng.random() < 0.6 else rng.uniform(120, 255))
    return cv2.blendLinear(cover, pixels, lost, 1 - lost)


def stranger(rng: Generator, pixels: Pixels) -> Pixels:
    """A picture in the size of `pixels` that a colour fundus model must not grade."""
    size, kind = len(pixels), rng.choice(["swapped", "grey", "page", "scene", "scene", "eye", "wide", "wide"])
    if kind == "swapped":
        return np.ascontiguousarray(pixels[..., [(2, 1, 0), (2, 1, 0), (1, 0, 2), (2, 0, 1)][rng.integers(4)]])
    if kind == "grey":
        return cv2.cvtColor(np.ascontiguousarray(pixels[..., rng.integers(2)]), cv2.COLOR_GRAY2RGB)
    if kind == "wide":
        return _wide_field(rng, pixels)
    if kind == "page":
        return _page(rng, pixels)
    skin = rng.uniform(70, 240) * rng.uniform((0.95, 0.6, 0.45), (1.0, 0.85, 0.8))
    canvas = np.full_like(pixels, skin if kind == "eye" or rng.random() < 0.5 else rng.uniform(0, 255, 3))
    if kind == "eye":
        centre, reach = (size * rng.uniform(0.35, 0.65, 2)).astype(int).tolist(), size * rng.uniform(0.15, 0.35)
        cv2.ellipse(canvas, centre, (int(reach * 2), int(reach)), 0, 0, 360, rng.uniform(190, 240, 3).tolist(), -1)
        cv2.circle(canvas, centre, int(reach * 0.9), rng.uniform(30, 140, 3).tolist(), -1)
        cv2.circle(canvas, centre, int(reach * rng.uniform(0.2, 0.6)), (rng.uniform(0, 160), 15, 10), -1)
    else:  # overlapping shapes of every size have the statistics of everyday scenes
        for _ in range(rng.integers(10, 120)):
            colour = (skin * rng.uniform(0.3, 1.1) if rng.random() < 0.5 else rng.uniform(0, 255, 3)).tolist()
            axes = [int(size * log_uniform(rng, 0.01, 0.3)) for _ in range(2)]
            cv2.ellipse(canvas, rng.integers(0, size, 2).tolist(), axes, rng.uniform(0, 180), 0, 360, colour, -1)
    shading = 0.6 + 0.3 * smooth_noise(rng, size, 5) + 0.2 * smooth_noise(rng, size, 60)
    return cv2.GaussianBlur(cv2.convertScaleAbs(canvas * shading[..., None]), (0, 0), rng.uniform(0.5, 2))


def _ramp(value: Pixels | float, low: float, high: float) -> Pixels:
    return np.asarray(np.clip((value - low) / (high - low), 0, 1), np.float32)


def _patch(rng: Generator, size: int) -> Pixels:
    """A soft region, from 0 to 1: a blot, a crescent at the rim, or all beyond a line."""
    y, x = np.mgrid[-1:1:40j, -1:1:40j]
    kind, turn = rng.random(), rng.uniform(0, 2 * math.pi)
    if kind < 0.4:
        depth = rng.uniform(0.3, 0.9) - np.hypot(x - rng.normal(0, 0.35), y - rng.normal(0, 0.25))
    elif kind < 0.7:
        away = rng.uniform(0.2, 0.9)
        depth = np.hypot(x - away * math.cos(turn), y - away * math.sin(turn)) - rng.uniform(0.6, 1.1)
    else:
        depth = x * math.cos(turn) + y * math.sin(turn) - rng.uniform(-0.5, 0.6)
    depth += 0.2 * (smooth_noise(rng, 40, 4) - 0.5)
    covered: Pixels = (0.5 + 0.5 * np.tanh(depth / rng.uniform(0.08, 0.3))).astype(np.float32)
    return cv2.resize(covered, (size, size))


def _page(rng: Generator, pixels: Pixels) -> Pixels:
    """A report: lines of text, with small photographs among them."""
    size, paper = len(pixels), 255 if rng.random() < 0.8 else 15
    page = np.full_like(pixels, paper)
    for y in range(12, size, int(rng.integers(10, 30))):
        text = "".join(map(chr, rng.integers(48, 123, rng.integers(3, 50))))
        cv2.putText(page, text, (int(rng.integers(0, size // 3)), y), cv2.FONT_HERSHEY_SIMPLEX, 0.3, (255 - paper,) * 3)
    for _ in range(rng.integers(0, 4)):
        side = int(size * rng.uniform(0.2, 0.45))
        x, y = rng.integers(0, size - side, 2)
        page[y : y + side, x : x + side] = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA)
    return page


def _wide_field(rng: Generator, pixels: Pixels) -> Pixels:
    """The posterior pole at a third of its size, with its rim stretched out as the periphery."""
    size = len(pixels)
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j].astype(np.float32)
    radius = np.hypot(x, y) + 1e-6
    pull = np.tanh(radius * rng.uniform(3.0, 4.5)) * 0.72 / radius + 0.06
    across, down = ((each * pull + 1) * size / 2 for each in (x, y))
    return cv2.remap(
        cv2.GaussianBlur(pixels, (0, 0), 1), across.astype(np.float32), down.astype(np.float32), cv2.INTER_LINEAR
    )
