"""A rising curve for each channel that takes a camera's tones to a reference's."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from calibration.tones import Array, Tones, logarithm

MAX_GAMMA = 3.0  # and its inverse
MAX_GAIN = 8.0  # likewise, at the channel's usual level
MAX_SHADOW_GAIN = 12.0  # a low gamma is steep near black, where there is only noise
SHOULDER = 232.0
_CLIPPED_BELOW, _CLIPPED_ABOVE = 2.0, 248.0
_MIN_SPREAD = 0.1  # of the logarithms; with less there is no telling the gamma
_LEVELS = np.arange(256.0)


@dataclass(frozen=True, eq=False)
class Correction:
    """The same for every photograph of a camera, so what sets one eye apart from another stays."""

    name: str
    table: Array  # 256 x 1 x 3, uint8

    def apply(self, pixels: Array) -> Array:
        return cv2.LUT(pixels, self.table)

    def of_tones(self, tones: Tones) -> Tones:
        return np.column_stack([np.interp(tones[:, each], _LEVELS, self.table[:, 0, each]) for each in range(3)])


def fit_table(camera: Tones, reference: Tones) -> Array:
    curves = [_curve(own, wanted) for own, wanted in zip(camera.T, reference.T, strict=True)]
    return np.asarray(np.rint(np.column_stack(curves)), np.uint8)[:, None]


def _telling(levels: Array) -> Array:
    """The tones that are not lost in black or white. The first white one counts: it keeps room for the disc."""
    return np.asarray((levels > _CLIPPED_BELOW) & np.insert(levels[:-1] < _CLIPPED_ABOVE, 0, True))


def is_measurable(levels: Array) -> bool:
    """Whether enough of one channel's tones lie between black and white."""
    usable = levels[_telling(levels)]
    return len(usable) >= 3 and float(np.ptp(logarithm(usable))) >= _MIN_SPREAD


def _curve(own: Array, wanted: Array) -> Array:
    """Gain and gamma only. A freer curve would also reshape whatever is common among a clinic's patients."""
    usable = _telling(own) & _telling(wanted)
    if not is_measurable(own[usable]):
        return _LEVELS  # some cameras record next to no blue
    x, y = logarithm(own[usable]), logarithm(wanted[usable])
    gamma = np.clip(np.polyfit(x, y, 1)[0], 1 / MAX_GAMMA, MAX_GAMMA)
    gain = np.clip(y.mean() - x.mean(), -math.log(MAX_GAIN), math.log(MAX_GAIN))
    curve = np.exp(x.mean() + gain + gamma * (logarithm(_LEVELS) - x.mean())) - 0.5
    return _rolled_off(np.clip(curve, 0, MAX_SHADOW_GAIN * _LEVELS))


def _rolled_off(curve: Array) -> Array:
    """Bends the top to end at white. Clipping there would merge cup with rim, and exudates with their surround."""
    if curve[-1] <= 255:
        return curve
    excess = np.maximum(curve - SHOULDER, 0)
    bend = 1 / (255 - SHOULDER) - 1 / excess[-1]
    return np.asarray(np.minimum(curve, SHOULDER) + excess / (1 + bend * excess))
