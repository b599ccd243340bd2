"""Rounds a layer's weights so that the errors cancel on real inputs (the method of GPTQ, Frantar et al. 2022)."""

from dataclasses import dataclass

import numpy as np

from converters.quantise.layers import Layer
from edge_runtime.engines.graph import Array

# x86 processors without VNNI add two products of uint8 and int8 in 16 bits. Up to 64, that cannot saturate.
DENSE_LEVELS = 64
DEPTHWISE_LEVELS = 127  # depthwise kernels add in 32 bits everywhere

_BLOCK = 576  # inputs that make up for each other's errors: 64 channels under a 3 x 3 kernel
_STRIDE = 32  # columns rounded between two updates of the rest of the block
_DAMPING = 0.01


@dataclass(frozen=True)
class RoundedWeights:
    levels: Array  # int8, in the weight's shape
    steps: Array  # for each output channel


def round_weights(layer: Layer, patches: Array, source_reach: float) -> RoundedWeights:
    """`patches` are samples of the layer's input: groups x samples x the values under its kernel."""
    most = DEPTHWISE_LEVELS if layer.is_depthwise else DENSE_LEVELS
    matrix = layer.matrix
    # The floor keeps the bias of a nearly dead channel within int32.
    floor = np.maximum(np.abs(layer.bias).reshape(layer.groups, -1) / source_reach * 2**-18, 1e-12)
    steps = np.maximum(np.abs(matrix).max(axis=2) / most, floor).astype(np.float32)[..., None]
    mean = patches.mean(axis=1, keepdims=True)
    levels = np.empty(matrix.shape, np.int8)
    for start in range(0, matrix.shape[2], _BLOCK):
        block = np.s_[..., start : start + _BLOCK]
        levels[block] = _round_block(matrix[block] / steps, patches[block] - mean[block], most)
    return RoundedWeights(levels.reshape(layer.weight.shape), steps.ravel())


def _round_block(exact: Array, centred: Array, most: int) -> Array:
    samples, width = centred.shape[1:]
    if width == 1 or samples < width / 2:  # too few samples to tell how the inputs move together
        return np.asarray(np.clip(np.rint(exact), -most, most))
    covariance = (centred.swapaxes(1, 2) @ centred).astype(float)
    variance = np.einsum("gii->gi", covariance)
    order = np.argsort(-variance.sum(axis=0), kind="stable")  # the loudest first, while many can still make up for them
    variance += (_DAMPING + 0.1 * width / samples) * variance.mean(axis=1, keepdims=True) + 1e-20
    # With covariance = U Uᵀ and U upper triangular, column j of U says how much of each earlier error j takes on.
    upper = np.linalg.cholesky(covariance[:, order[::-1]][:, :, order[::-1]])[:, ::-1, ::-1]
    shares = (upper / np.einsum("gii->gi", upper)[:, None]).swapaxes(1, 2).astype(np.float32, order="C")
    columns = np.ascontiguousarray(exact[..., order].swapaxes(1, 2))
    errors, rounded = np.zeros_like(columns), np.empty_like(columns)
    for start in range(0, width, _STRIDE):
        stop = min(start + _STRIDE, width)
        wanted = columns[:, start:stop] + shares[:, start:stop, :start] @ errors[:, :start]
        for column in range(start, stop):
            recent = shares[:, column : column + 1, start:column] @ errors[:, start:column]
            rounded[:, column] = np.clip(np.rint(wanted[:, column - start] + recent[:, 0]), -most, most)
            errors[:, column] = columns[:, column] - rounded[:, column]
    return rounded.swapaxes(1, 2)[..., np.argsort(order)]
