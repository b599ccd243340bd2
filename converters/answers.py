"""Records a model's known answers, with tolerances measured on the model itself."""

from collections.abc import Sequence

import numpy as np

from edge_runtime.bundles.known_answers import distance, sample, synthetic_input
from edge_runtime.bundles.manifest import KnownAnswer
from edge_runtime.engines.graph import Array
from edge_runtime.screening.signals import Runner

CONTRASTS = (24, 160)  # about that of a retina; and far more, which drives sums towards their limits
_NUDGES = 5
_MARGIN = 3.0
_FLOAT_SLACK = 0.005  # of an output's size; a GPU may hold float values in 16 bits


def known_answers(runners: Sequence[Runner], inputs: Sequence[Array]) -> tuple[KnownAnswer, ...]:
    """`runners` are sound engines with the same model. Of `inputs`, only the size and the mean colour are used.

    Sound engines differ in INT8, as one value rounded the other way changes the rounding of all that follow. Nudging
    a few pixels does the same, and so shows how far apart engines can be that are not present here.
    """
    red, green, blue = (round(level) for level in np.mean([batch.mean(axis=(0, 1, 2)) for batch in inputs], axis=0))
    rng, answers = np.random.default_rng(0), []
    for contrast in CONTRASTS:
        batch = synthetic_input(inputs[0].shape[1], (red, green, blue), contrast)
        nudged = [batch ^ (rng.random(batch.shape) < 0.02) for _ in range(_NUDGES)]
        runs = [*(runner(batch) for runner in runners), *map(runners[0], nudged)]
        values, tolerances = [], []
        for outputs in zip(*runs, strict=True):
            first, *others = map(sample, outputs)
            spread = max(distance(first, other) for other in others)
            values.append(tuple(float(f"{value:.6g}") for value in first))
            tolerances.append(float(f"{_MARGIN * spread + _FLOAT_SLACK * distance(first, [0.0]) + 1e-6:.3g}"))
        answers.append(
            KnownAnswer(
                colour=(red, green, blue), contrast=contrast, values=tuple(values), tolerances=tuple(tolerances)
            )
        )
    return tuple(answers)
