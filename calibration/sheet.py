"""The before-and-after sheet. It names no file and no patient."""

from collections.abc import Sequence

import cv2
import numpy as np

from calibration.profile import Profile
from calibration.tones import MEDIAN, THUMBNAIL_PIXELS, Array, Thumbnail, Tones, difference, measure

COLUMNS = 8
_WIDTH = COLUMNS * THUMBNAIL_PIXELS
_LABEL_PIXELS = 160


def draw_sheet(thumbnails: Sequence[Thumbnail], profile: Profile, reference: Tones) -> Array:
    """RGB pixels: photographs from the darkest to the lightest, as taken and calibrated, then the tones."""
    correction = profile.towards(reference)
    ranked = sorted(thumbnails, key=lambda each: float(measure(each)[MEDIAN].sum()))
    shown = [ranked[index] for index in np.linspace(0, len(ranked) - 1, COLUMNS).round().astype(int)]
    taken = np.hstack([each.pixels & each.field[..., None] for each in shown])
    corrected = correction.of_tones(profile.tones)
    before, after = difference(profile.tones, reference), difference(corrected, reference)
    rows = [
        _caption(f"Profile {profile.name}, from {len(thumbnails)} photographs. These run from darkest to lightest."),
        _row("As taken", taken),
        _row("Calibrated", correction.apply(taken)),
        _caption(
            f"Typical tones. Colour difference from the reference: {before:.1f} as taken, {after:.1f} calibrated."
        ),
        _row("As taken", _swatches(profile.tones)),
        _row("Calibrated", _swatches(corrected)),
        _row("Reference", _swatches(reference)),
    ]
    return np.vstack(rows)


def _swatches(tones: Tones) -> Array:
    return cv2.resize(tones.round().astype(np.uint8)[None], (_WIDTH, 44), interpolation=cv2.INTER_NEAREST)


def _caption(text: str) -> Array:
    return _label(text, _LABEL_PIXELS + _WIDTH, 52)


def _row(text: str, pixels: Array) -> Array:
    return np.hstack([_label(text, _LABEL_PIXELS, len(pixels)), pixels])


def _label(text: str, width: int, height: int) -> Array:
    label = np.zeros((height, width, 3), np.uint8)
    cv2.putText(label, text, (14, height // 2 + 7), cv2.FONT_HERSHEY_SIMPLEX, 0.65, (235, 235, 235), 1, cv2.LINE_AA)
    return label
