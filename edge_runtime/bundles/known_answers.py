"""Synthetic inputs whose outputs a bundle knows, which show whether an engine computes rightly on this device."""

import hashlib
from collections.abc import Sequence

import numpy as np

from edge_runtime.bundles.manifest import Model
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.signals import Runner

# The pattern and the sampling are part of the bundle format, and so never change.
_TILE = 61  # a prime, so that no stride of a network falls in step with it
_BLOCKS = (1, 4, 16, 64)  # pixels
_SAMPLES = 64


def synthetic_input(size: int, colour: Sequence[int], contrast: int) -> Pixels:
    """Blocks of noise at four scales around a colour. Whole numbers throughout, so the same on every machine."""
    noise = np.frombuffer(hashlib.shake_128(bytes([contrast])).digest(len(_BLOCKS) * _TILE**2 * 3), np.uint8)
    tiles = noise.reshape(len(_BLOCKS), _TILE, _TILE, 3).astype(np.int16)
    pixels = np.zeros((size, size, 3), np.int16)
    for tile, block in zip((tiles - 128) * contrast // 256, _BLOCKS, strict=True):
        cells = np.arange(size) // block % _TILE
        pixels += (tile + colour if block == 1 else tile).astype(np.int16).take(cells, 1).take(cells, 0)
    return pixels.clip(0, 255).astype(np.uint8)[None]


def sample(output: Pixels) -> Pixels:
    places = np.arange(output.size) if output.size <= _SAMPLES else np.arange(_SAMPLES) * 2654435761 % output.size
    return np.asarray(output.ravel()[places], float)


def distance(first: Pixels | Sequence[float], second: Pixels | Sequence[float]) -> float:
    return float(np.sqrt(np.mean(np.square(np.subtract(first, second)))))


def why_wrong(model: Model, runner: Runner) -> str | None:
    """What is amiss with the runner's answers, if anything is."""
    for known in model.known_answers:
        outputs = runner(synthetic_input(model.view.size, known.colour, known.contrast))
        answers = [sample(output) for output in outputs]
        if list(map(len, answers)) != list(map(len, known.values)) or len(answers) != len(known.tolerances):
            return "gave outputs of the wrong shape"
        if not all(np.isfinite(output).all() for output in outputs):
            return "gave values that are not numbers"
        if any(map(any, known.values)) and not any(output.any() for output in outputs):
            return "gave nothing but zeros"
        for answer, values, tolerance in zip(answers, known.values, known.tolerances, strict=True):
            if (error := distance(answer, values)) > tolerance:
                return f"missed a known answer by {error:.3g}, where {tolerance:.3g} is allowed"
    return None
