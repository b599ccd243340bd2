"""What is measured of a photograph: a few percentiles of each channel, which say nothing of where anything lies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tones = NDArray[Any]
"""A row for each of PERCENTILES and a column for each of CHANNELS, from 0 to 255."""

THUMBNAIL_PIXELS = 160
CHANNELS = ("red", "green", "blue")
PERCENTILES = (5.0, 15.0, 30.0, 50.0, 70.0, 85.0, 95.0, 99.0)  # stored in profiles and bundles, so never to change
MEDIAN = PERCENTILES.index(50.0)

_FROM_CENTRE = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, THUMBNAIL_PIXELS)] * 2))
_INNER = np.where(_FROM_CENTRE < 0.85, 255, 0).astype(np.uint8)  # the rim has flare, and shadows of the pupil


class CalibrationError(ValueError):
    """Photographs, a profile or a reference that cannot be used, and why."""


@dataclass(frozen=True)
class Thumbnail:
    """The square around a photograph's field, THUMBNAIL_PIXELS wide and uncalibrated."""

    pixels: Array  # uint8 RGB
    field: Array  # uint8: 255 inside the field, 0 outside
    landmarks: tuple[tuple[float, float, float], ...] = ()  # x, y and radius of disc and fovea, in these pixels


def measure(thumbnail: Thumbnail) -> Tones:
    inside = thumbnail.field & _INNER
    if not inside.any():
        raise CalibrationError("the picture has no field to measure")
    columns = []
    for channel in range(len(CHANNELS)):
        counts = cv2.calcHist([thumbnail.pixels], [channel], inside, [256], [0, 256]).ravel()
        below = np.concatenate([[0], counts.cumsum()]) * (100 / counts.sum())
        columns.append(np.interp(PERCENTILES, below, np.arange(257) - 0.5))  # between levels: blue may span only ten
    return np.asarray(np.clip(np.column_stack(columns), 0, 255))


def typical(many: Sequence[Tones] | Array) -> Tones:
    """The mean of the middle half: steadier than a median, and an unusually diseased, pale or dark eye has no pull."""
    ranked, quarter = np.sort(many, axis=0), len(many) // 4
    return np.asarray(ranked[quarter : len(ranked) - quarter].mean(axis=0))


def logarithm(levels: Array) -> Array:
    """Gain and gamma are a straight line here. The half keeps black finite."""
    return np.asarray(np.log(levels + 0.5))


def difference(first: Array, second: Array) -> float:
    """The mean CIE76 colour difference between two equally long lists of RGB colours. About 2 can just be seen."""
    colours = np.array([first, second], np.float32).reshape(2, -1, 3) / 255
    one, other = cv2.cvtColor(colours, cv2.COLOR_RGB2LAB)
    return float(np.linalg.norm(one - other, axis=1).mean())


def to_table(tones: Tones) -> dict[str, tuple[float, ...]]:
    columns = {name: tuple(column) for name, column in zip(CHANNELS, tones.T.round(2).tolist(), strict=True)}
    return {"percentiles": PERCENTILES, **columns}


def from_table(table: Mapping[str, Sequence[float]]) -> Tones:
    try:
        if tuple(table["percentiles"]) == PERCENTILES:
            tones = np.array([table[name] for name in CHANNELS], float).T
            shaped = tones.shape == (len(PERCENTILES), len(CHANNELS))
            if shaped and ((tones >= 0) & (tones <= 255)).all() and (np.diff(tones, axis=0) >= 0).all():
                return tones
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise CalibrationError(
        f"red, green and blue each need rising levels from 0 to 255 at the percentiles {PERCENTILES}"
    )
