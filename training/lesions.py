"""Real lesions, lifted from outlined photographs and laid onto healthy eyes.

It gives every camera sick eyes with exact outlines, many of them with only a few small lesions: the cases that a
network trained on grades alone learns last.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from edge_runtime.screening.pyramid import Pixels
from training.augment import log_uniform
from training.data import Example

MICROANEURYSM, HAEMORRHAGE, HARD_EXUDATE, SOFT_EXUDATE = KINDS = range(4)
_MARGIN = 5
_SMALLEST = (10, 40, 25, 100)  # pixels; a smaller one cannot be told from noise at the networks' scale
_LARGEST_SIDE = 110


class Lesions:
    def __init__(self, examples: Sequence[Example]) -> None:
        # Each is a patch of ratios to the retina around it, with its outline and the width of its field.
        self._patches: list[list[tuple[Pixels, Pixels, float]]] = [[] for _ in KINDS]
        for example in examples:
            if (bits := example.mask("lesion_mask")) is not None:
                self._lift(example, bits)

    def __bool__(self) -> bool:
        return all(self._patches)

    def lay(self, rng: Generator, pixels: Pixels, kind: int, place: Pixels, field_width: float) -> Pixels | None:
        """Changes `pixels` around `place`. Returns the outline's mask, or None if the lesion did not fit there."""
        ratio, outline, own_width = self._patches[kind][rng.integers(len(self._patches[kind]))]
        scale = field_width / own_width * log_uniform(rng, 0.85, 1.3)
        size = [max(3, round(side * scale)) for side in outline.shape[::-1]]
        turns = int(rng.integers(4))
        ratio, outline = (
            np.rot90(cv2.resize(each, size, interpolation=cv2.INTER_AREA), turns) for each in (ratio, outline)
        )
        left, top = (int(each) for each in place - np.array(outline.shape[::-1]) / 2)
        area = np.s_[max(top, 0) : top + outline.shape[0], max(left, 0) : left + outline.shape[1]]
        if pixels[area].shape != ratio.shape or pixels[area][..., 0].min() < 35:
            return None
        pixels[area] = np.minimum(pixels[area] * ratio ** rng.uniform(0.7, 1.2), 255)
        mask = np.zeros(pixels.shape[:2], np.uint8)
        mask[area] = outline
        return mask

    def _lift(self, example: Example, bits: Pixels) -> None:
        pixels = example.picture().level(0).astype(np.float32) + 12
        healthy = 1 - cv2.dilate((bits > 0).astype(np.float32), np.ones((5, 5)))
        around = cv2.GaussianBlur(pixels * healthy[..., None], (0, 0), 10)
        weight = cv2.GaussianBlur(healthy, (0, 0), 10)[..., None]
        ratio = pixels * weight / np.maximum(around, 1e-3)
        for kind in KINDS:
            outlined = ((bits >> kind) & 1).astype(np.uint8)
            # Exudates come in clusters, which are lifted whole.
            grouped = cv2.dilate(outlined, np.ones((9, 9) if kind == HARD_EXUDATE else (3, 3)))
            _, labels, boxes, _ = cv2.connectedComponentsWithStats(grouped)
            for label, (left, top, width, height, _) in enumerate(boxes[1:], 1):
                area = np.s_[
                    max(top - _MARGIN, 0) : top + height + _MARGIN, max(left - _MARGIN, 0) : left + width + _MARGIN
                ]
                outline = outlined[area] * (labels[area] == label)
                if outline.sum() < _SMALLEST[kind] or max(width, height) > _LARGEST_SIDE or weight[area].min() < 0.02:
                    continue
                soft = cv2.GaussianBlur(cv2.dilate(outline, np.ones((3, 3))).astype(np.float32), (0, 0), 1.2)[..., None]
                patch = np.clip(1 + soft * (ratio[area] - 1), 0.2, 3)
                self._patches[kind].append((patch, outline * 255, 2 * example.field.radius))


def scattered(rng: Generator, centre: Pixels, reach: float) -> Pixels:
    turn = rng.uniform(0, 2 * math.pi)
    return np.asarray(centre + reach * math.sqrt(rng.random()) * np.array([math.cos(turn), math.sin(turn)]))
