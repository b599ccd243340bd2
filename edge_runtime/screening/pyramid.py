"""A picture with its halvings, so that any view is one cheap warp without aliasing."""

from typing import Any

import cv2
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""An image array. Colour pictures are height x width x 3, uint8, in RGB order."""


class Pyramid:
    """Level n is the picture at 1/2**n. Levels are made when first asked for."""

    def __init__(self, pixels: Pixels) -> None:
        self._levels = [pixels]
        self.height, self.width = pixels.shape[:2]

    def level(self, index: int) -> Pixels:
        while len(self._levels) <= index:
            finer = self._levels[-1]
            height, width = max(finer.shape[0] // 2, 1), max(finer.shape[1] // 2, 1)
            # An odd last row or column is dropped: an exact halving keeps coordinates simple and is the fast path.
            even = finer[: height * 2, : width * 2]
            self._levels.append(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
        return self._levels[index]
