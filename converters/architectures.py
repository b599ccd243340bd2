"""Makes the untrained network that a recipe names."""

import importlib
import inspect
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from torch import Tensor, nn

from converters.errors import ConversionError
from converters.recipe import Network

_AUXILIARY = ("googlenet", "inception_v3")


class BilinearDenseNet(nn.Module):
    """DenseNet-121 with bilinear pooling: the mean outer product of its features, by signed root and unit length.

    `reduced` first takes the 1024 channels down to that many, with a 1 x 1 convolution. With `abnormal`, the classifier
    has one more row, whose logit is a second output.
    """

    def __init__(self, num_classes: int, reduced: int | None = None, abnormal: bool = False) -> None:
        super().__init__()
        self.features = torchvision.models.densenet121().features
        self.reduce = nn.Conv2d(1024, reduced, 1) if reduced else nn.Identity()
        self.classifier = nn.Linear((reduced or 1024) ** 2, num_classes + abnormal)
        self._split = [num_classes, 1] if abnormal else [num_classes]

    def pool(self, pixels: Tensor) -> Tensor:
        features = self.reduce(self.features(pixels).relu()).flatten(2)
        products = (features @ features.transpose(1, 2) / features.shape[2]).flatten(1)
        return nn.functional.normalize(products.sign() * (products.abs() + 1e-8).sqrt())

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return torch.split(self.classifier(self.pool(pixels)), self._split, 1)


def make_networks(network: Network, folder: Path) -> Iterator[nn.Module]:
    """Each network that the name can mean: torchvision and timm share some names, but not always their layers."""
    if network.architecture is None:
        raise ConversionError("architecture is needed: a torchvision or timm name, or module:factory")
    source, _, name = network.architecture.rpartition(":")
    head = network.heads[0]
    outputs = {"ordinal": len(head.labels) - 1, "point": 2 * len(head.labels)}.get(head.kind, len(head.labels))
    arguments: dict[str, Any] = {"num_classes": outputs} | network.arguments
    if source not in ("", "torchvision", "timm"):
        factory = _own_factory(source, name, folder)
        made = factory(**(arguments if "num_classes" in inspect.signature(factory).parameters else network.arguments))
        if not isinstance(made, nn.Module):
            raise ConversionError(f"{network.architecture} gave a {type(made).__name__}, not a torch.nn.Module")
        yield made
        return
    in_torchvision = source != "timm" and name.lower() in torchvision.models.list_models()
    in_timm = source != "torchvision" and timm.is_model(name.lower())
    if not (in_torchvision or in_timm):
        raise ConversionError(f"{source or 'torchvision or timm'} has no '{name}'; give your own as module:factory")
    if in_torchvision:
        yield _from_torchvision(name.lower(), arguments)
    if in_timm:
        yield timm.create_model(
            name.lower(), False, **{key: arguments[key] for key in arguments.keys() - {"pretrained"}}
        )


def _from_torchvision(name: str, arguments: dict[str, Any]) -> nn.Module:
    builder = torchvision.models.get_model_builder(name)
    if name in _AUXILIARY:
        if "transform_input" not in arguments:
            raise ConversionError(
                f"{name} needs arguments = {{ transform_input = true }} if it was fine-tuned from torchvision's "
                "ImageNet weights, and false if not; its checkpoint does not say"
            )
        arguments = arguments | {"aux_logits": False, "init_weights": False}
    if "weights_backbone" in inspect.signature(builder).parameters:  # or it would download them
        arguments = arguments | {"weights_backbone": None}
    made: nn.Module = builder(**arguments)
    return made


def _own_factory(source: str, name: str, folder: Path) -> Callable[..., object]:
    """`source` is a module or a file, looked for beside the recipe and in the working folder."""
    sys.path += [each for each in (str(folder.absolute()), str(Path.cwd())) if each not in sys.path]
    names = runpy.run_path(str(folder / source)) if source.endswith(".py") else vars(importlib.import_module(source))
    if not callable(factory := names.get(name)):
        raise ConversionError(f"{source} has no function or class '{name}'")
    return factory  # type: ignore[no-any-return]
