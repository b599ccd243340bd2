"""Depthwise convolutions whose gradients are forward convolutions, which makes training on a CPU twice as fast.

oneDNN has fast kernels for every forward depthwise convolution, but for the gradients only at 3 x 3 and stride 1.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(features, weight)
        context.stride = stride
        return functional.conv2d(features, weight, None, stride, weight.shape[-1] // 2, groups=len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, weight), (gradient,), stride = context.saved_tensors, gradients, context.stride
        batch, channels, height, width = features.shape
        kernel = weight.shape[-1]
        spread = gradient
        if stride > 1:
            spread = torch.zeros_like(features)
            spread[:, :, ::stride, ::stride] = gradient
        to_features = functional.conv2d(spread, weight.flip(2, 3), padding=kernel // 2, groups=channels)
        # Each picture's each channel is correlated with its own gradient, all in one convolution.
        planes = features.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        kernels = gradient.reshape(batch * channels, 1, *gradient.shape[2:])
        each = functional.conv2d(planes, kernels, padding=kernel // 2, dilation=stride, groups=batch * channels)
        to_weight = each[0, :, :kernel, :kernel].reshape(batch, *weight.shape).sum(0)
        return to_features, to_weight, None


class _DepthwiseConv(nn.Conv2d):
    def forward(self, features: Tensor) -> Tensor:
        if not self.training or features.is_cuda:
            return super().forward(features)
        return _Depthwise.apply(features, self.weight.to(features.dtype), self.stride[0])  # type: ignore[no-any-return]


def speed_up_depthwise(network: nn.Module) -> nn.Module:
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d) or layer.groups != layer.in_channels or layer.bias is not None:
            continue
        if (layer.kernel_size, layer.stride) != ((3, 3), (1, 1)):
            layer.__class__ = _DepthwiseConv
    return network
