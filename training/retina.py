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
from edge_runtime.screening.field import Field
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.views import Window, render, warp
from training.augment import another_camera, clipped, dust, jitter, log_uniform
from training.data import UNKNOWN, Example
from training.lesions import HAEMORRHAGE, HARD_EXUDATE, KINDS, MICROANEURYSM, Lesions, scattered
from training.loop import cross_entropy

VIEW = View(region="field", size=512, enhance=Flatten(blur=0.04, contrast=7), calibrated=True)
_WEIGHTS = {"idrid": 2.2, "idrid_lesions": 3.0, "deepdrid": 1.5, "vietai": 0.6, "hygd": 0.25, "grape": 0.4}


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
        self._lesions = Lesions(examples)

    def weight(self, example: Example) -> float:
        return _WEIGHTS.get(example.source, 1.0) * (0.4 if math.isnan(grade_targets(example)[0]) else 1)

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        field = clipped(rng, example.field) if rng.random() < 0.15 else example.field
        # Drawn a little inside the field, so that a small training size still shows lesions near their true scale.
        inset = math.sqrt(self._view.size / VIEW.size)
        whole = Window(field.x, field.y, field.radius_x * inset, field.radius_y * inset)
        window = jitter(rng, whole, shift=0.03, zoom=0.12, turn=math.pi if rng.random() < 0.5 else 0.3)
        grades, macula = np.array(grade_targets(example)), np.array(macular_targets(example))
        outlines = self._outlines(example, window)
        sickened = self._lesions and grades[0] < 0.1 and example.row["opacity"] != "1" and rng.random() < 0.2

        def photograph(pixels: Pixels) -> Pixels:
            if sickened:
                laid = self._sicken(rng, pixels, field, window, outlines)
                grave = sum(laid) - laid[MICROANEURYSM]
                grades[:2] = (
                    min(0.05 + 0.3 * sum(laid) + 0.5 * grave, 1),
                    min(0.02 + 0.04 * sum(laid) + 0.33 * grave, 1),
                )
                grades[2] = UNKNOWN if laid[HAEMORRHAGE] > 8 else 0
                macula[:2] = UNKNOWN if laid[HARD_EXUDATE] else macula[:2]
            return another_camera(rng, softest=0.9)(dust(rng, pixels) if rng.random() < 0.25 else pixels)

        pixels = render(example.picture(), field, window, self._view, photograph)
        cells = self._view.size // 8
        lesions = np.stack([cv2.resize(each, (cells, cells), interpolation=cv2.INTER_AREA) > 6 for each in outlines])
        outlined = sickened or example.row["lesion_mask"] or grades[0] == 0
        return pixels, grades, macula, lesions * np.float32(1 if outlined else UNKNOWN)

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

    def _outlines(self, example: Example, window: Window) -> list[Pixels]:
        """A mask of each kind of lesion, as the view shows it."""
        if (bits := example.mask("lesion_mask")) is None:
            return [np.zeros((self._view.size,) * 2, np.uint8) for _ in KINDS]
        return [warp(Pyramid((bits >> kind & 1) * 255), window, self._view.size) for kind in KINDS]

    def _sicken(
        self, rng: Generator, pixels: Pixels, field: Field, window: Window, outlines: list[Pixels]
    ) -> list[int]:
        """Lays lesions on the picture and adds them to the outlines. Returns how many there are of each kind."""
        laid, mix = [0] * len(KINDS), rng.dirichlet([1.2, 1.0, 0.7, 0.15])
        reach = rng.uniform(0.3, 0.8) * field.radius
        centre = scattered(rng, np.array([field.x, field.y]), 0.85 * field.radius - reach)
        field_width = len(pixels) * field.radius_y / window.half_height
        for kind in rng.choice(KINDS, round(log_uniform(rng, 3, 30)), p=mix):
            place = scattered(rng, centre, reach)
            if field.share_inside(place[0], place[1], 0.05 * field.radius) == 1:
                mask = self._lesions.lay(rng, pixels, kind, window.from_picture(place) * len(pixels), field_width)
                if mask is not None:
                    outlines[kind] |= mask
                    laid[kind] += 1
        return laid
