"""Judging where a photograph is too blurred or obscured to grade.

DeepDRiD's sub-scores say how bad a real photograph is overall. Spoilt copies of good ones say where and why. The good
ones include the sickest eyes of every source, so that disease is not taken for poor quality.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from edge_runtime.bundles.manifest import View
from edge_runtime.screening.field import Field
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.views import Window, field_mask, render
from training import faults
from training.augment import another_camera, clipped, jitter, narrower
from training.data import UNKNOWN, Example
from training.loop import cross_entropy

VIEW = View(region="field", size=256, calibrated=True)
CELLS = VIEW.size // 16
_SPOILT_BY_CLARITY = {"1": 0.97, "4": 0.75, "6": 0.28, "8": 0.08, "10": 0.01}
_SPOILT_BY_ARTEFACT = {"0": 0.0, "1": 0.02, "4": 0.08, "6": 0.2, "8": 0.4, "10": 0.75}


def spoilt_share(example: Example) -> float:
    """How much of a photograph cannot be graded, as far as its labels tell."""
    if example.row["clarity"]:
        return max(_SPOILT_BY_CLARITY[example.row["clarity"]], _SPOILT_BY_ARTEFACT[example.row["artefact"]])
    # A mask is there only where eight networks agreed on the disc, which takes a clear view of it.
    clear_disc = example.row["mask"] or example.row["lesion_mask"] or not example.is_full_field
    if example.row["opacity"] == "1":  # a diagnosis; many such photographs can be graded
        return 0.2 if clear_disc else UNKNOWN
    return 0.03 if clear_disc else 0.12 if example.row["opacity"] == "0" else UNKNOWN


class QualityTask:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples: Sequence[Example] = examples

    def weight(self, example: Example) -> float:
        if example.row["clarity"]:
            return 1.2 + 3 * spoilt_share(example)
        if not example.is_full_field or math.isnan(spoilt_share(example)):
            return 0.25
        return 0.35 if example.row["opacity"] == "1" else 1.3

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        field, share = example.field, spoilt_share(example)
        maps = np.full((2, VIEW.size, VIEW.size), 0.01 if share < 0.05 else UNKNOWN, np.float32)
        is_stranger = example.is_full_field and share < 0.1 and rng.random() < 0.15
        spoils = [index for index in (0, 1) if example.is_full_field and share < 0.05 and rng.random() < 0.35]
        if example.is_full_field and share < 0.05 and not is_stranger and rng.random() < 0.25:
            field = narrower(rng, field, rng.uniform(0.6, 0.9))
        if rng.random() < 0.2:
            field = clipped(rng, field)
        window = jitter(rng, Window.of_field(field), shift=0.01, zoom=0.03, turn=0.2 * field.has_edge)
        lit = field_mask(field, window, VIEW.size)
        if is_stranger and rng.random() < 0.5:
            field = Field(field.x, field.y, field.radius_x, field.radius_y, field.bounds, has_edge=False)

        def spoil(pixels: Pixels) -> Pixels:
            if is_stranger:
                pixels = faults.stranger(rng, pixels)
            elif spoils:
                # A real blur leaves the field's edge sharp, so none of the black surround may bleed in.
                margin = VIEW.size // 12
                beyond = cv2.resize(pixels[margin:-margin, margin:-margin], pixels.shape[:2])
                pixels = cv2.copyTo(pixels, lit, beyond)
                for index in reversed(spoils):
                    pixels, maps[index] = (faults.blur, faults.obscure)[index](rng, pixels)
            return another_camera(rng, strength=0.7, softest=0.55)(pixels)

        pixels = render(example.picture(), field, window, VIEW, spoil)
        inside = cv2.resize(lit, (CELLS, CELLS), interpolation=cv2.INTER_AREA) > 127
        coarse = np.stack([cv2.resize(each, (CELLS, CELLS), interpolation=cv2.INTER_AREA) for each in maps])
        coarse[0][coarse[1] > 0.5] = UNKNOWN  # what is hidden may as well be blurred
        coarse[:, ~inside | is_stranger] = UNKNOWN
        overall = UNKNOWN if is_stranger or share < 0.05 else share
        return pixels, coarse, inside, np.array(overall), np.array([is_stranger])

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor:
        (maps, stranger), (true_maps, inside, true_overall, true_stranger) = outputs, targets
        spoilt = (maps.sigmoid().amax(1) * inside).sum((1, 2)) / inside.sum((1, 2)).clamp(min=1)
        overall = cross_entropy(torch.logit(spoilt, 1e-4), true_overall)
        return 2 * cross_entropy(maps, true_maps) + overall + cross_entropy(stranger, true_stranger)
