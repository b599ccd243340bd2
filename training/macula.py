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
from training.loop import cross_entropy
from training.retina import macular_targets

VIEW = View(region="macula", size=256, span=3.4, enhance=Flatten(blur=0.1), calibrated=True)
_WEIGHTS = {"idrid": 2.5, "deepdrid": 0.6, "grape": 0.5}


class MaculaTask:
    def __init__(self, examples: Sequence[Example], landmarks: dict[str, Landmarks]) -> None:
        self._landmarks = landmarks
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
        camera, dusty = another_camera(rng, softest=1.1), rng.random() < 0.25
        pixels = render(
            example.picture(), example.field, window, VIEW, lambda raw: camera(dust(rng, raw) if dusty else raw)
        )
        return pixels, np.array(macular_targets(example))

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor:
        logits, truth = outputs[0], targets[0]
        return cross_entropy(logits[:, 0], truth[:, 0]) + 0.5 * cross_entropy(logits[:, 1:], truth[:, 1:])
