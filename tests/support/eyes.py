"""Many patients made from the demo photograph: each turned, lit and pigmented differently."""

from functools import cache

import cv2
import numpy as np

from calibration import THUMBNAIL_PIXELS, Thumbnail
from edge_runtime.demo import PHOTOGRAPH


@cache
def demo(size):
    return cv2.resize(cv2.imread(str(PHOTOGRAPH), cv2.IMREAD_COLOR_RGB), (size, size), interpolation=cv2.INTER_AREA)


def through(pixels, gamma=1.0, gain=1.0):
    """As a camera with this response would show it."""
    return np.rint(np.clip((pixels / 255) ** gamma * gain, 0, 1) * 255).astype(np.uint8)


def eye(number, size=THUMBNAIL_PIXELS, turn=180, wander=0.0):
    rng = np.random.default_rng(number)
    matrix = cv2.getRotationMatrix2D((size / 2, size / 2), rng.uniform(-turn, turn), 1 + 2 * wander)
    matrix[:, 2] += rng.uniform(-wander, wander, 2) * size
    colouring = 0.8 * np.exp(rng.normal(0, 0.08) + rng.normal(0, 0.04, 3))
    return through(cv2.warpAffine(demo(size), matrix, (size, size)), gain=colouring)


def patient(number, gamma=1.0, gain=1.0):
    half = THUMBNAIL_PIXELS // 2
    field = cv2.circle(np.zeros((THUMBNAIL_PIXELS,) * 2, np.uint8), (half, half), half - 3, 255, cv2.FILLED)
    return Thumbnail(through(eye(number, wander=0.08), gamma, gain), field)
