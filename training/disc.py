"""Outlining disc and cup, and judging glaucoma, on a crop of the disc."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator
from torch import Tensor

from edge_runtime.bundles.manifest import Flatten, View
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.views import Window, render, warp
from training.augment import another_camera, jitter
from training.data import UNKNOWN, Example, Landmarks
from training.loop import cross_entropy

VIEW = View(region="disc", size=192, span=1.9, enhance=Flatten(blur=0.4, level=96), calibrated=True)
CELLS = VIEW.size // 4
_WEIGHTS = {"hygd": 1.5, "acrima": 1.3, "grape": 1.3, "vietai": 0.7, "deepdrid": 0.7}


def mask_ratio(mask: Pixels) -> float:
    return float((mask == 2).any(axis=1).sum() / (mask > 0).any(axis=1).sum())


class DiscTask:
    def __init__(self, examples: Sequence[Example], landmarks: dict[str, Landmarks]) -> None:
        self._landmarks = landmarks
        self.examples: Sequence[Example] = [
            each for each in examples if each.file in landmarks and (each.row["mask"] or each.row["glaucoma"])
        ]

    def weight(self, example: Example) -> float:
        # Each source shows both classes about equally, so that its look says little of the label.
        rarer = (example.source, example.row["glaucoma"]) in (("hygd", "0"), ("vietai", "1"))
        return _WEIGHTS.get(example.source, 1.0) * (2.2 if rarer else 1)

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        landmarks = self._landmarks[example.file]
        window = Window.around(*landmarks.disc, VIEW.span * landmarks.diameter, example.field)
        window = jitter(rng, window, shift=0.06, zoom=0.18, turn=0.25)
        pixels = render(example.picture(), example.field, window, VIEW, another_camera(rng, softest=2.0))
        outlines: Pixels = np.full((2, CELLS, CELLS), UNKNOWN, np.float32)
        glaucoma = example.label("glaucoma")
        if (mask := example.mask("mask")) is not None:
            layers = cv2.merge([(mask > level).astype(np.uint8) * 255 for level in (0, 1)])
            shrunk = cv2.resize(warp(Pyramid(layers), window, VIEW.size), (CELLS, CELLS), interpolation=cv2.INTER_AREA)
            outlines = shrunk.transpose(2, 0, 1).astype(np.float32) / 255
            if math.isnan(glaucoma) and mask_ratio(mask) < 0.55:
                glaucoma = 0.03  # a diabetes clinic's small cups: healthy discs from two more cameras
        return pixels, outlines, np.array([0.02 + 0.96 * glaucoma])

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor:
        (outlines, glaucoma), (true_outlines, true_glaucoma) = outputs, targets
        return 12 * cross_entropy(outlines, true_outlines) + cross_entropy(glaucoma, true_glaucoma)
