"""Judging macular disease on a crop around the fovea."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from torch import Tensor

from edge_runtime.bundles.manifest import Flatten, View
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.views import Window, render
from training.augment import another_camera, dust, jitter
from training.data import Example, Landmarks
from training.lesions import HAEMORRHAGE, HARD_EXUDATE, MICROANEURYSM, Lesions, scattered
from training.loop import cross_entropy
from training.retina import macular_targets

VIEW = View(region="macula", size=256, span=3.4, enhance=Flatten(blur=0.1, contrast=6), calibrated=True)
_WEIGHTS = {"idrid": 2.5, "deepdrid": 0.6, "grape": 0.5}


class MaculaTask:
    def __init__(self, examples: Sequence[Example], landmarks: dict[str, Landmarks]) -> None:
        self._landmarks, self._lesions = landmarks, Lesions(examples)
        self.examples: Sequence[Example] = [
            each
            for each in examples
            if each.file in landmarks
            and not math.isnan(macular_targets(each)[0])
            and each.field.share_inside(*landmarks[each.file].fovea, landmarks[each.file].diameter) > 0.7
        ]

    def weight(self, example: Example) -> float:
        return _WEIGHTS.get(example.source, 1.0)

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        landmarks = self._landmarks[example.file]
        window = Window.around(*landmarks.fovea, VIEW.span * landmarks.diameter, example.field)
        window = jitter(rng, window, shift=0.06, zoom=0.2, turn=math.pi)
        targets = np.array(macular_targets(example))
        sickened = self._lesions and targets[0] < 0.1 and example.row["opacity"] != "1" and rng.random() < 0.25

        def photograph(pixels: Pixels) -> Pixels:
            if sickened and self._sicken(rng, pixels, example, window):
                targets[:2] = 0.95
            return another_camera(rng, softest=1.1)(dust(rng, pixels) if rng.random() < 0.25 else pixels)

        return render(example.picture(), example.field, window, VIEW, photograph), targets

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor:
        logits, truth = outputs[0], targets[0]
        return cross_entropy(logits[:, 0], truth[:, 0]) + 0.5 * cross_entropy(logits[:, 1:], truth[:, 1:])

    def _sicken(self, rng: Generator, pixels: Pixels, example: Example, window: Window) -> bool:
        """Lays either exudates near the fovea, which is macular disease, or other lesions, which is not."""
        landmarks, near = self._landmarks[example.file], rng.random() < 0.65
        field_width = len(pixels) * example.field.radius_y / window.half_height
        laid = 0
        for _ in range(rng.integers(2, 7)):
            kind = HARD_EXUDATE if near else rng.choice([MICROANEURYSM, MICROANEURYSM, HAEMORRHAGE])
            place = scattered(rng, np.array(landmarks.fovea), landmarks.diameter * (0.9 if near else 1.7))
            laid += (
                self._lesions.lay(rng, pixels, kind, window.from_picture(place) * len(pixels), field_width) is not None
            )
        return near and laid > 0
