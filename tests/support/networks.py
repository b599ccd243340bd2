"""Small networks with a real answer, and photographs to convert them on."""

import cv2
import numpy as np
import simplejpeg
import torch
from torch import nn

from tests.support.eyes import demo, through


class Tint(nn.Module):
    """Calls an eye diseased if it is greener than the demo photograph. Its other channels are random."""

    def __init__(self, num_classes=2):
        super().__init__()
        torch.manual_seed(0)
        self.first = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU())
        self.second = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1, groups=16), nn.ReLU(), nn.Conv2d(16, 16, 1))
        self.third = nn.Sequential(nn.Conv2d(16, 48, 3, 2, 1), nn.ReLU())
        self.fc = nn.Linear(48, num_classes)

    def pool(self, pixels):
        first = self.first(pixels)
        return self.third(first + self.second(first)).mean((2, 3))

    def forward(self, pixels):
        return self.fc(self.pool(pixels))


class BrightSpot(nn.Module):
    """A mask of the disc, as the brightest of the green channel."""

    def __init__(self):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(1))

    def forward(self, pixels):
        green = nn.functional.avg_pool2d(pixels[:, 1:2], 5, 1, 2)
        return (green - 0.9 * green.amax((2, 3), keepdim=True)) * 60 + self.offset


class Sharpness(nn.Module):
    """The logit of "blurred", from the fine detail in the middle of the field."""

    def __init__(self):
        super().__init__()
        self.edges = nn.Conv2d(1, 1, 3, bias=False)
        self.edges.weight.data[0, 0] = torch.tensor([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])

    def forward(self, pixels):
        return 6 - 800 * self.edges(pixels[:, 1:2, 40:-40, 40:-40]).abs().mean((2, 3))


def eye(number):
    """Odd numbers are the greener."""
    rng = np.random.default_rng(number)
    turned = cv2.warpAffine(demo(512), cv2.getRotationMatrix2D((256, 256), rng.uniform(-12, 12), 1), (512, 512))
    return through(turned, gain=rng.uniform(0.85, 0.9) * np.array([1, 1.12 if number % 2 else 0.88, 1]))


def write_photographs(folder, numbers):
    folder.mkdir()
    for number in numbers:
        (folder / f"{number}.jpg").write_bytes(simplejpeg.encode_jpeg(eye(number), 92))
    return folder


def fitted_tint(view_of):
    """`view_of` turns a photograph into the network's normalised input."""
    network = Tint().eval()
    with torch.no_grad():
        healthy, diseased = (
            network.pool(torch.stack([view_of(eye(1000 + 2 * n + odd)) for n in range(6)])).mean(0) for odd in (0, 1)
        )
        weight = 4 * (diseased - healthy) / (diseased - healthy).square().sum()
        network.fc.weight[:] = torch.stack([-weight, weight]) / 2
        network.fc.bias[:] = torch.tensor([0.5, -0.5]) * (weight @ (diseased + healthy) / 2)
    return network
