"""Grading retinopathy on the whole field, with lesion outlines and macular labels as extra supervision."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from edge_runtime.bundles.manifest import Flatten, View
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.views import Window, render, warp
from training.augment import another_camera, clipped, dust, jitter
from training.data import UNKNOWN, Example
from training.loop import cross_entropy

VIEW = View(region="field", size=512, enhance=Flatten(blur=0.04), calibrated=True)
_WEIGHTS = {"idrid": 2.5, "idrid_lesions": 4.0, "deepdrid": 1.5, "vietai": 0.6, "hygd": 0.25, "grape": 0.4}


def macular_targets(example: Example) -> list[float]:
    """Macular disease of either kind, oedema, and degeneration."""
    if example.row["oedema_risk"]:
        return [example.macular_disease, example.macular_disease, UNKNOWN]
    if example.row["dr_grade"] in ("0", "1") or example.source == "grape":
        # Unlabelled, but mostly healthy, and the labelled sources are short of healthy maculas.
        return [0.04, 0.0, 0.04]
    return [example.macular_disease, example.label("macular_oedema"), example.label("macular_degeneration")]


def grade_targets(example: Example) -> list[float]:
    """Grade 1, 2, 3 and 4 or worse."""
    if example.row["dr_grade"]:
        return [float(example.label("dr_grade") >= grade) for grade in (1, 2, 3, 4)]
    if example.row["any_dr"] == "1" or example.row["lesion_mask"]:
        return [1.0, 0.93, UNKNOWN, UNKNOWN]  # a hospital's retinopathy is nearly all referable
    if "1" in (example.row["vascular_occlusion"], example.row["macular_oedema"]):
        return [UNKNOWN] * 4  # never teach that haemorrhages and exudates are harmless
    # Glaucoma clinics' photographs have no such label, but they show two more cameras with few lesions.
    return [0.0] * 4 if example.row["any_dr"] == "0" else [0.05, 0.03, 0.0, 0.0]


class RetinaTask:
    def __init__(self, examples: Sequence[Example], size: int = VIEW.size) -> None:
        self.examples: Sequence[Example] = [each for each in examples if each.is_full_field]
        self._view = VIEW.model_copy(update={"size": size})

    def weight(self, example: Example) -> float:
        return _WEIGHTS.get(example.source, 1.0)

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        field = clipped(rng, example.field) if rng.random() < 0.15 else example.field
        # Drawn a little inside the field, so that a small training size still shows lesions at their true scale.
        inset = math.sqrt(self._view.size / VIEW.size)
        whole = Window(field.x, field.y, field.radius_x * inset, field.radius_y * inset)
        window = jitter(rng, whole, shift=0.03, zoom=0.12, turn=math.pi if rng.random() < 0.5 else 0.3)
        camera = another_camera(rng, softest=1.0)
        dusty = rng.random() < 0.25
        pixels = render(
            example.picture(), field, window, self._view, lambda raw: camera(dust(rng, raw) if dusty else raw)
        )
        return (
            pixels,
            np.array(grade_targets(example)),
            np.array(macular_targets(example)),
            self._lesions(example, window),
        )

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor:
        (grades, macula, _, *drawn), (true_grades, true_macula, lesions) = outputs, targets
        loss = 0.4 * cross_entropy(macula, true_macula)
        for grade, weight in enumerate((0.5, 1.0, 0.3, 0.2)):
            loss = loss + weight * cross_entropy(grades[:, grade], true_grades[:, grade])
        for level, maps in enumerate(drawn):
            truth = functional.max_pool2d(lesions, 2**level)
            emphasis = torch.tensor(3.0, device=maps.device)
            errors = functional.binary_cross_entropy_with_logits(
                maps, truth.nan_to_num(), pos_weight=emphasis, reduction="none"
            )
            loss = loss + 4 * (errors * ~truth.isnan()).mean()
        return loss

    def _lesions(self, example: Example, window: Window) -> Pixels:
        """Whether each kind of lesion touches each cell of 8 pixels."""
        cells = self._view.size // 8
        if (bits := example.mask("lesion_mask")) is None:
            return np.full((4, cells, cells), 0.0 if example.row["dr_grade"] == "0" else UNKNOWN, np.float32)
        kinds = cv2.merge([cv2.compare(bits & (1 << bit), 0, cv2.CMP_GT) for bit in range(4)])  # type: ignore[call-overload]
        covered = cv2.resize(
            warp(Pyramid(kinds), window, self._view.size), (cells, cells), interpolation=cv2.INTER_AREA
        )
        return (covered > 6).transpose(2, 0, 1).astype(np.float32)
