"""Finds unwritten parts in pixels that were stored plainly, where zeros are valid data and there is no checksum."""

import cv2
import numpy as np

from edge_runtime.screening.pyramid import Pixels

_COLUMNS = 48  # sampled
_LIT = 12  # of 255
_BROAD = 0.2  # of the columns. A round field is far narrower than that two rows from its tip.
_LOPSIDED = 0.02  # of the height
_TEXT = 0.04  # of the height
_RUN = 40  # pixels
_REACH = 2  # rows: the first and last row of a hole are only partly blank


def has_unwritten_part(pixels: Pixels, bits: int = 8) -> bool:
    """Whether zeros cut into the retina. Bars that clip the field evenly at the top and bottom do not count."""
    step, lit = max(pixels.shape[1] // _COLUMNS, 1), _LIT << (bits - 8)
    # Planes of columns of rows, so that each reduction runs along memory.
    sample = np.ascontiguousarray(pixels[:, step // 2 :: step].transpose(2, 1, 0))
    bright, zero = sample >= lit, sample == 0
    if zero[..., len(pixels) // 2 :].all() or zero[1:].all():
        return True
    coloured = bright[0] & (sample[0] != sample[2])  # in YCbCr too
    taller_than_text = np.ones((1, int(_TEXT * len(pixels)) | 1), np.uint8)
    retina = cv2.morphologyEx(coloured.view(np.uint8), cv2.MORPH_OPEN, taller_than_text).view(bool)
    broad = np.flatnonzero(retina.mean(axis=0) > _BROAD)
    # Colour by colour, since a file may store one after another.
    return bool(len(broad)) and any(
        _has_blank_band((bright[colour] & retina).mean(axis=0) > _BROAD, zero[colour].all(axis=0), broad)
        or _has_thin_gap(pixels[..., colour], bright[colour] & retina, zero[colour], step, lit)
        for colour in range(3)
    )


def _has_thin_gap(plane: Pixels, bright: Pixels, zero: Pixels, step: int, lit: int) -> bool:
    """A hole of less than two rows: a run of zeros with retina all along it, above and below."""
    suspects = np.flatnonzero(bright[:, : -2 * _REACH] & zero[:, _REACH:-_REACH] & bright[:, 2 * _REACH :])
    columns, rows = np.divmod(suspects[:, None], max(len(plane) - 2 * _REACH, 1))
    for direction in (-1, 1):
        run = np.clip(columns * step + step // 2 + direction * np.arange(_RUN), 0, plane.shape[1] - 1)
        above, middle, below = (plane[rows + offset, run] for offset in (0, _REACH, 2 * _REACH))
        if ((above >= lit) & (middle == 0) & (below >= lit)).all(axis=1).any():
            return True
    return False


def _has_blank_band(lit: Pixels, blank: Pixels, broad: Pixels) -> bool:
    """`lit` and `blank` describe each row; `broad` lists the rows that the retina crosses."""
    above, below = broad[0], len(blank) - 1 - broad[-1]
    starts = np.flatnonzero(lit[:-_REACH] & blank[_REACH:]) + _REACH
    ends = np.flatnonzero(blank[:-_REACH] & lit[_REACH:])
    slack = _LOPSIDED * len(blank)
    return bool(
        (len(starts) and (starts[0] < broad[-1] or below > above + slack))
        or (len(ends) and (ends[-1] > broad[0] or above > below + slack))
    )
