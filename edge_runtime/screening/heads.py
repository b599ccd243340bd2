"""Turns a network's raw output into one value for each label of its head."""

from dataclasses import dataclass

import numpy as np

from edge_runtime.bundles.manifest import Head
from edge_runtime.screening.pyramid import Pixels

_PEAK_REACH = 2  # cells on each side of a heatmap's peak that share in its position


class ModelFault(RuntimeError):
    """A model gave an answer that cannot be trusted. The capture fails; it never reads as healthy."""


@dataclass(frozen=True)
class Peak:
    """A place in a view, from 0 to 1 each way."""

    x: float
    y: float
    confidence: float


Value = float | Peak | Pixels


def sigmoid(logits: Pixels | float) -> Pixels:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * np.asarray(logits)))


def softmax(logits: Pixels) -> Pixels:
    odds = np.exp(logits - logits.max(axis=0))
    return np.asarray(odds / odds.sum(axis=0))


def decode_head(head: Head, output: Pixels) -> dict[str, Value]:
    """`output` still has its batch axis."""
    if not np.isfinite(output).all():
        raise ModelFault("a model gave a value that is not a number")
    raw = output[0]
    values: list[Value]
    if head.kind == "point":
        values = [Peak(float(x), float(y), 1.0) for x, y in raw.reshape(-1, 2)]
    elif head.kind == "regression":
        values = list(raw) if raw.ndim == 3 else raw.reshape(-1).tolist()
    elif head.kind == "heatmap":
        values = [_peak(heat) for heat in _probabilities(head, raw)]
    elif head.kind == "mask":
        values = list(_probabilities(head, raw))
    else:
        probabilities = _probabilities(head, raw.reshape(-1).astype(float))
        if head.kind == "ordinal":
            # "Grade 3 or worse" implies "grade 2 or worse": raise the milder one, never lower the graver.
            at_least = np.maximum.accumulate(probabilities[::-1])[::-1]
            probabilities = np.abs(np.diff([1.0, *at_least, 0.0]))
        values = probabilities.tolist()
    if len(values) != len(head.labels):
        raise ModelFault(f"a {head.kind} head with {len(head.labels)} labels got an output of shape {output.shape}")
    return dict(zip(head.labels, values, strict=True))


def _probabilities(head: Head, raw: Pixels) -> Pixels:
    if not head.logits:
        return raw
    return softmax(raw) if head.kind == "softmax" or head.exclusive else sigmoid(raw)


def _peak(heat: Pixels) -> Peak:
    row, column = (int(index) for index in np.unravel_index(heat.argmax(), heat.shape))
    top, left = max(row - _PEAK_REACH, 0), max(column - _PEAK_REACH, 0)
    near = heat[top : row + _PEAK_REACH + 1, left : column + _PEAK_REACH + 1]
    weights = np.maximum(near - 0.1 * heat[row, column], 1e-12)
    x = left + np.average(np.arange(near.shape[1]), weights=weights.sum(axis=0))
    y = top + np.average(np.arange(near.shape[0]), weights=weights.sum(axis=1))
    return Peak(float(x + 0.5) / heat.shape[1], float(y + 0.5) / heat.shape[0], float(heat[row, column]))
