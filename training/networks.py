"""The reference networks. Plain convolutions and ReLU throughout, since those gain most from INT8."""

import math

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from training.depthwise import speed_up_depthwise

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
WIDTHS = (32, 32, 64, 96, 960)  # at strides 2, 4, 8, 16 and 32


def _block(inputs: int, outputs: int, kernel: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def _backbone(pretrained: bool) -> nn.Module:
    return speed_up_depthwise(timm.create_model(BACKBONE, pretrained=pretrained, features_only=True))


class _Decoder(nn.Module):
    """Merges the backbone's levels, coarse to fine, into `outputs` maps. `widths` has one entry a level."""

    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.top = _block(WIDTHS[-1], widths[0])
        self.merges = nn.ModuleList(
            _block(widths[step] + WIDTHS[-2 - step], widths[step + 1], 3) for step in range(len(widths) - 1)
        )
        self.maps = nn.Conv2d(widths[-1], outputs, 1)

    def forward(self, levels: list[Tensor]) -> Tensor:
        merged = self.top(levels[-1])
        for step, merge in enumerate(self.merges):
            merged = merge(torch.cat([functional.interpolate(merged, scale_factor=2.0), levels[-2 - step]], 1))
        return self.maps(merged).float()  # type: ignore[no-any-return]


class _LesionPooling(nn.Module):
    """Scores every place, and pools by log-mean-exp, so that one small lesion counts as it should."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.local = nn.Conv2d(WIDTHS[-1], outputs, 1)
        self.overall = nn.Linear(WIDTHS[-1], outputs)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        evidence = self.local(features).float()
        pooled = torch.logsumexp(evidence.flatten(2), 2) - math.log(evidence.shape[2] * evidence.shape[3])
        return pooled + self.overall(features.mean((2, 3))).float(), evidence


class AnatomyNet(nn.Module):
    """Heatmaps of disc and fovea; maps of the disc's log size and of the way from it to the fovea."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = _backbone(pretrained)
        self.decoder = _Decoder((96, 64, 48), 5)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        maps = self.decoder(self.backbone(pixels))
        return maps[:, :2] * 2 - 4, maps[:, 2:3] * 0.5 - 2, maps[:, 3:] * 0.25


class DiscNet(nn.Module):
    """Masks of disc and cup, and the logit of glaucoma."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = _backbone(pretrained)
        self.decoder = _Decoder((64, 48, 32, 16), 2)
        self.glaucoma = nn.Sequential(nn.Dropout(0.2), nn.Linear(WIDTHS[-1], 1))

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.backbone(pixels)
        return self.decoder(levels) * 3, self.glaucoma(levels[-1].mean((2, 3))).float()


class RetinaNet(nn.Module):
    """Logits of "grade n or worse", of oedema and degeneration, and a map of the evidence for grade 2 or worse.

    In training it also draws the four kinds of lesion, which teaches it what to look for.
    """

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = _backbone(pretrained)
        self.pooling = _LesionPooling(7)
        self.lesions = nn.ModuleList(nn.Conv2d(width, 4, 1) for width in WIDTHS[2:])

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        levels = self.backbone(pixels)
        logits, evidence = self.pooling(levels[-1])
        outputs = (logits[:, :4], logits[:, 4:], evidence[:, 1:2])
        if self.training:
            return (*outputs, *(draw(level).float() - 3 for draw, level in zip(self.lesions, levels[2:], strict=True)))
        return outputs


class MaculaNet(nn.Module):
    """Logits of macular disease, oedema and degeneration, and a map of the evidence for the first."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = _backbone(pretrained)
        self.pooling = _LesionPooling(3)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        logits, evidence = self.pooling(self.backbone(pixels)[-1])
        return logits, evidence[:, :1]


class QualityNet(nn.Module):
    """Maps of where the retina is blurred or obscured, and the logit of "no colour fundus photograph"."""

    def __init__(self, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = _backbone(pretrained)
        self.decoder = _Decoder((64, 32), 2)
        self.stranger = nn.Linear(WIDTHS[-1], 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.backbone(pixels)
        return self.decoder(levels) * 2 - 1, self.stranger(levels[-1].mean((2, 3))).float() - 2
