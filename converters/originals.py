"""A network as its owner has it: the reference that every converted form is compared with."""

import logging
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn

from converters.architectures import make_networks
from converters.checkpoints import load_weights, read_tensors
from converters.errors import ConversionError
from converters.exported import is_exported, read_exported
from converters.float_graph import OPSET, fix_shapes
from converters.recipe import Network
from edge_runtime.engines.graph import Array


@dataclass(frozen=True)
class Original:
    network: Network
    forward: Callable[[Array], list[Array]]  # of a normalised picture, channels first
    export: Callable[[], onnx.ModelProto]

    def run(self, batch: Array) -> list[Array]:
        """A runner, as an engine's is."""
        pixels = batch[..., ::-1] if self.network.channels == "bgr" else batch
        mean, std = (np.array(each, np.float32)[:, None, None] for each in (self.network.mean, self.network.std))
        return self.forward((pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 255 - mean) / std)


def open_original(network: Network, folder: Path) -> Original:
    path = folder / network.checkpoint.expanduser()
    if not path.is_file():
        raise ConversionError(f"there is no checkpoint {path}")
    if path.suffix.lower() == ".onnx":
        model = fix_shapes(onnx.load(path), network.view.size)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return Original(
            network, lambda picture: session.run(None, {session.get_inputs()[0].name: picture}), lambda: model
        )
    module = _Outputs(read_exported(path) if is_exported(path) else _trained(network, path, folder))

    def forward(picture: Array) -> list[Array]:
        with torch.inference_mode():
            return [output.numpy() for output in module(torch.from_numpy(picture))]

    return Original(network, forward, lambda: _export(module, network.view.size))


class _Outputs(nn.Module):
    """Gives a tuple of float tensors, whether the network gives one tensor, a list or a dictionary."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network, self.training = network, False

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        outputs = self.network(picture)
        outputs = outputs.values() if isinstance(outputs, Mapping) else outputs
        return tuple(each.float() for each in ([outputs] if isinstance(outputs, Tensor) else outputs))


def _trained(network: Network, path: Path, folder: Path) -> nn.Module:
    tensors, refusals = read_tensors(path), []
    for module in make_networks(network, folder):
        try:
            load_weights(module.float(), tensors, network.weights)
        except ConversionError as refusal:
            refusals.append(refusal)
        else:
            return module.eval()
    raise refusals[0]


def _export(module: nn.Module, size: int) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of PyTorch's own affairs; the result is checked against the network
        example = (torch.zeros(1, 3, size, size),)
        program = torch.onnx.export(module, example, opset_version=OPSET, verbose=False)
    assert program is not None
    return program.model_proto
