"""Catches YCbCr labelled as RGB, and the reverse, which no decoder notices."""

from collections.abc import Callable

import cv2
import numpy as np

from edge_runtime.capture.errors import Rejected
from edge_runtime.screening.pyramid import Pixels

_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344136, -0.714136], [1, 1.772, 0]])
_FROM_YCBCR = np.column_stack([_TO_RGB, -_TO_RGB @ (0, 128, 128)])


def from_ycbcr(pixels: Pixels) -> Pixels:
    return cv2.transform(pixels, _FROM_YCBCR)


def true_colours(reading: Callable[[bool], Pixels], ycbcr: bool) -> Pixels:
    """The pixels as labelled, or the other way where the surround proves the label wrong.

    `reading` decodes them, taken as YCbCr or not. A wrong reading turns a black or white surround green, teal or pink.
    Redness alone never overrules a label: with red and blue swapped, the wrong reading is the redder one.
    """
    labelled = reading(ycbcr)
    if (for_label := _plain_corners(labelled)) >= 3:
        return labelled
    other = reading(not ycbcr)
    against = _plain_corners(other)
    if for_label == against == 2:  # zeros are black in RGB and green in YCbCr
        raise Rejected("damaged", "The picture's surround changes colour: part of it was never written.")
    if max(for_label, against) >= 2:
        return labelled if for_label > against else other
    height, width = labelled.shape[:2]
    red, green, blue, _ = cv2.mean(labelled[height // 4 : height - height // 4, width // 4 : width - width // 4])
    if max(green, blue) > red + 8 or blue > green + 32:
        raise Rejected("not_a_fundus", "The colours are not a retina's; the header may name the wrong colour space.")
    return labelled


def _plain_corners(pixels: Pixels) -> int:
    """How many are black, grey or white. Middle grey is the same in both readings, so it proves nothing."""
    corners = pixels[[0, 0, -1, -1], [0, -1, 0, -1]].astype(int)
    plain = (np.ptp(corners, axis=1) < 24) & (np.abs(corners.mean(axis=1) - 128) > 40)
    return int(plain.sum())
