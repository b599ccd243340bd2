import cv2
import pytest

from edge_runtime.demo import PHOTOGRAPH


@pytest.fixture(scope="session")
def small():
    """The demo photograph, 402 rows of 470 with odd halves, in a surround of true black."""
    pixels = cv2.resize(cv2.imread(str(PHOTOGRAPH), cv2.IMREAD_COLOR_RGB), (402, 402), interpolation=cv2.INTER_AREA)
    pixels[pixels.max(axis=2) < 10] = 0
    pixels = cv2.copyMakeBorder(pixels, 0, 0, 30, 38, cv2.BORDER_CONSTANT)
    pixels.flags.writeable = False
    return pixels
