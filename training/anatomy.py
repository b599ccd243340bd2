"""Finding the disc and the fovea. Only IDRiD marks foveas, so a first network labels the rest for a second."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from torch import Tensor, nn

from edge_runtime.bundles.manifest import Flatten, Head, View
from edge_runtime.screening.field import Field
from edge_runtime.screening.heads import Peak, decode_head
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.views import Window, render
from training.augment import another_camera, clipped, jitter, narrower
from training.data import UNKNOWN, Example, Landmarks
from training.faults import shade
from training.loop import cross_entropy, known_mean, predict

VIEW = View(region="field", size=256, enhance=Flatten(blur=0.15, level=96), calibrated=True)
CELLS = VIEW.size // 8
_HEATMAPS = Head(kind="heatmap", labels=("disc", "fovea"))
_CENTRES = (np.arange(CELLS) + 0.5) / CELLS


class AnatomyTask:
    def __init__(self, examples: Sequence[Example], estimated: dict[str, Landmarks]) -> None:
        self._landmarks = {each: merged for each in examples if (merged := _merge(each, estimated.get(each.file)))}
        self.examples: Sequence[Example] = list(self._landmarks)
        self._marked_foveas_only = not estimated

    def weight(self, example: Example) -> float:
        if example.row["fovea_x"]:
            return 8 if self._marked_foveas_only else 3
        if not example.is_full_field:
            return 0.4
        disc_centred = abs(self._landmarks[example].disc[0] - example.field.x) < 0.3 * example.field.radius
        return 2.5 if disc_centred else 1.5 if example.source == "hygd" else 0.8

    def sample(self, example: Example, rng: Generator) -> tuple[Pixels, ...]:
        landmarks = self._landmarks[example]
        field = _framing(rng, example, landmarks)
        window = jitter(rng, Window.of_field(field), shift=0.03, zoom=0.06, turn=0.3)
        camera, shaded = another_camera(rng, softest=2.0), rng.random() < 0.2
        pixels = render(example.picture(), field, window, VIEW, lambda raw: camera(shade(rng, raw) if shaded else raw))
        disc, fovea = window.from_picture(np.array([landmarks.disc, landmarks.fovea]))
        heat = np.stack([_bump(disc), _bump(fovea)])
        for channel, point in enumerate((landmarks.disc, landmarks.fovea)):
            if not math.isnan(point[0]) and field.share_inside(*point, 1.0) == 0:
                heat[channel] = 0
        size = math.log(landmarks.diameter / (2 * math.sqrt(abs(window.half_width) * window.half_height)))
        if math.isnan(fovea[0]) and example.row["eye"]:
            # The stated eye gives the side, which is the hard part where the disc is in the middle.
            usual = np.array([2.6 if example.row["eye"] == "left" else -2.6, 0.3]) * landmarks.diameter
            fovea = window.from_picture(landmarks.disc + usual)
        at_disc = np.where(heat[0] > 0.3, np.array([size, *(fovea - disc)])[:, None, None], UNKNOWN)
        return pixels, heat, at_disc[:1], at_disc[1:]

    def loss(self, outputs: tuple[Tensor, ...], *targets: Tensor) -> Tensor:
        (heat, size, offset), (true_heat, true_size, true_offset) = outputs, targets
        return (
            30 * (cross_entropy(heat[:, 0], true_heat[:, 0]) + cross_entropy(heat[:, 1], true_heat[:, 1]))
            + 2 * known_mean((size - true_size.nan_to_num()).abs(), true_size)
            + 4 * known_mean((offset - true_offset.nan_to_num()).abs(), true_offset)
        )


def estimate_landmarks(network: nn.Module, examples: Sequence[Example]) -> dict[str, Landmarks]:
    """Model-labelled landmarks, kept where a photograph and its mirror image agree."""
    found = {}
    for example in examples:
        picture, upright = example.picture(), Window.of_field(example.field)
        windows = (upright, replace(upright, half_width=-upright.half_width))
        heat, size, offset = predict(network, [render(picture, example.field, each, VIEW) for each in windows])
        discs, foveas, sizes = [], [], []
        for index, window in enumerate(windows):
            disc, fovea = decode_head(_HEATMAPS, heat[index : index + 1]).values()
            assert isinstance(disc, Peak) and isinstance(fovea, Peak)
            row, column = int(disc.y * CELLS), int(disc.x * CELLS)
            expected = np.array([disc.x, disc.y]) + offset[index, :, row, column]
            seen = fovea.confidence > 0.2 and math.dist(expected, (fovea.x, fovea.y)) < 0.15
            discs.append(
                window.to_picture(np.array([disc.x, disc.y]) if disc.confidence > 0.2 else np.full(2, UNKNOWN))
            )
            foveas.append(window.to_picture(np.array([fovea.x, fovea.y]) if seen else expected))
            sizes.append(size[index, 0, row, column])
        diameter = math.exp(np.mean(sizes)) * 2 * example.field.radius
        if math.dist(*discs) < 0.3 * diameter:
            centre, macula = np.mean(discs, axis=0), np.mean(foveas, axis=0)
            side = "right" if centre[0] > macula[0] else "left"
            agreed = example.is_full_field and math.dist(*foveas) < 0.6 * diameter and example.row["eye"] in ("", side)
            found[example.file] = Landmarks(tuple(centre), diameter, tuple(macula) if agreed else (UNKNOWN, UNKNOWN))
    return found


def _merge(example: Example, estimate: Landmarks | None) -> Landmarks | None:
    """The data set's own marks, with the gaps filled from the estimate."""
    given = example.given_landmarks
    if estimate and not 1.8 < math.dist(estimate.disc, estimate.fovea) / estimate.diameter < 3.8:
        estimate = replace(estimate, fovea=(UNKNOWN, UNKNOWN))
    if given is None or estimate is None:
        return given or estimate
    return Landmarks(
        given.disc,
        estimate.diameter if math.isnan(given.diameter) else given.diameter,
        estimate.fovea if math.isnan(given.fovea[0]) else given.fovea,
    )


def _framing(rng: Generator, example: Example, landmarks: Landmarks) -> Field:
    field, draw = example.field, rng.random()
    if not example.is_full_field:
        return field
    if draw < 0.06 and not math.isnan(landmarks.diameter):  # a crop of the disc alone
        (x, y), reach = landmarks.disc, landmarks.diameter * rng.uniform(0.7, 2.0)
        return Field(x, y, reach, reach, (x - reach, y - reach, x + reach, y + reach), has_edge=False)
    if draw < 0.3:
        field = narrower(rng, field, rng.uniform(0.55, 0.9), towards=landmarks.disc)
    elif draw < 0.55:
        field = narrower(rng, field, rng.uniform(0.55, 0.95))
    return clipped(rng, field) if rng.random() < 0.25 else field


def _bump(point: Pixels) -> Pixels:
    across, down = (np.exp(-0.5 * ((_CENTRES - centre) * CELLS) ** 2) for centre in point)
    return np.outer(down, across)
