"""Notices that a camera's photographs have changed since its first patients."""

import math

import numpy as np

from calibration.tones import MEDIAN, Array, logarithm

MIN_RECENT_PATIENTS = 20
MIN_BRIGHTNESS_CHANGE = 1.2  # ratios
MIN_BALANCE_CHANGE = 1.1
MIN_STANDARD_ERRORS = 4.0  # high, because the question is asked again for every patient


def drift_warning(first: Array, recent: Array) -> str | None:
    """Both are the tones of a run of patients."""
    if len(recent) < MIN_RECENT_PATIENTS:
        return None
    before, after = _traits(first), _traits(recent)
    change = after.mean(axis=0) - before.mean(axis=0)
    error = np.sqrt(before.var(axis=0, ddof=1) / len(before) + after.var(axis=0, ddof=1) / len(after))
    least = np.log([MIN_BRIGHTNESS_CHANGE, MIN_BALANCE_CHANGE, MIN_BALANCE_CHANGE])
    brightness, *balance = np.abs(change) > np.maximum(least, MIN_STANDARD_ERRORS * error)
    if brightness:
        percent = 5 * round(20 * abs(math.expm1(change[0])))
        if change[0] < 0:
            return f"Photographs are about {percent}% darker than at first. The flash may be ageing; have it checked."
        return f"Photographs are about {percent}% brighter than at first. Check the flash and exposure settings."
    if any(balance):
        return "The colours of photographs have shifted. Check the camera's white balance, filters and flash."
    return None


def _traits(tones: Array) -> Array:
    """Brightness, red against green, and blue against green."""
    red, green, blue = logarithm(tones[:, MEDIAN]).T
    return np.column_stack([(red + green) / 2, red - green, blue - green])
