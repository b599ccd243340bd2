"""Colour profiles of fundus cameras, from ordinary photographs. docs/calibration.md has the method.

Pictures come in as a `Thumbnail`; `edge_runtime.colour` makes them, and is what the rest of the product calls.

    tones = measure(thumbnail)                          # one photograph's colours
    reference = to_table(typical(many_tones))           # a bundle's `colour_reference`; `from_table` reads it
    profile = Profile.of(one_cameras_tones)             # what was measured of a camera; save() and load()
    correction = profile.towards(from_table(reference)) # .name, and .apply(uint8 RGB pixels)
    tracker = Tracker(folder)                           # one camera, over time: observe(), profile, warnings

Whatever cannot be used raises `CalibrationError`, a ValueError with a message for the user.
"""

from calibration.curves import Correction
from calibration.profile import MIN_PHOTOGRAPHS, Profile
from calibration.sheet import draw_sheet
from calibration.tones import (
    THUMBNAIL_PIXELS,
    CalibrationError,
    Thumbnail,
    Tones,
    difference,
    from_table,
    measure,
    to_table,
    typical,
)
from calibration.tracker import Tracker

__all__ = [
    "MIN_PHOTOGRAPHS",
    "THUMBNAIL_PIXELS",
    "CalibrationError",
    "Correction",
    "Profile",
    "Thumbnail",
    "Tones",
    "Tracker",
    "difference",
    "draw_sheet",
    "from_table",
    "measure",
    "to_table",
    "typical",
]
