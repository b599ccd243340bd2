import argparse
import pickle

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from converters.errors import ConversionError
from converters.originals import open_original
from converters.recipe import Network
from edge_runtime.bundles.known_answers import synthetic_input
from tests.support.networks import Tint

BATCH = synthetic_input(32, (150, 80, 40), 60)
PICTURE = (torch.from_numpy(BATCH).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25


def opened(path, architecture="tests.support.networks:Tint", **more):
    heads = [{"kind": "softmax", "labels": ["healthy", "diseased"]}]
    network = Network(
        checkpoint=path, architecture=architecture, mean=0.5, std=0.25, view={"size": 32}, heads=heads, **more
    )
    return open_original(network, path.parent)


def prefixed(prefix, network):
    return {prefix + key: value for key, value in network.state_dict().items()}


@pytest.fixture
def trained():
    network = Tint().eval()
    with torch.no_grad():
        for each in (*network.parameters(), network.first[1].running_mean):
            each += 0.1 * torch.randn_like(each)
    return network


WAYS = {
    "plain.pt": lambda network, path: torch.save(network.state_dict(), path),
    "nested.pth": lambda network, path: torch.save({"state_dict": network.state_dict(), "best": np.float64(0.9)}, path),
    "model.pt": lambda network, path: torch.save(
        {"model": prefixed("module.", network), "optimiser": torch.optim.Adam(network.parameters()).state_dict()}, path
    ),
    "compiled.pt": lambda network, path: torch.save(prefixed("_orig_mod.module.", network), path),
    "lightning.ckpt": lambda network, path: torch.save(
        {"epoch": 3, "state_dict": prefixed("net.", network), "hyper_parameters": argparse.Namespace(rate=0.1)}, path
    ),
    "old.pt": lambda network, path: torch.save(network.state_dict(), path, _use_new_zipfile_serialization=False),
    "plain.safetensors": lambda network, path: save_file(network.state_dict(), path),
    "half.pt": lambda network, path: torch.save({key: each.half() for key, each in network.state_dict().items()}, path),
    "exported.pt2": lambda network, path: torch.export.save(torch.export.export(network, (PICTURE,)), path),
    "model.onnx": lambda network, path: torch.onnx.export(network, (PICTURE,), path, verbose=False),
}


@pytest.mark.parametrize("name", WAYS)
def test_each_way_of_saving_gives_the_same_network(trained, tmp_path, name):
    WAYS[name](trained, tmp_path / name)
    assert opened(tmp_path / name).run(BATCH)[0] == pytest.approx(trained(PICTURE).detach().numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("architecture", "make"),
    [
        ("squeezenet1_1", lambda: torchvision.models.squeezenet1_1(num_classes=2)),
        ("test_resnet", lambda: timm.create_model("test_resnet", num_classes=2)),
    ],
)
def test_an_architecture_can_be_torchvisions_or_timms(tmp_path, architecture, make):
    network = make().eval()
    torch.save(network.state_dict(), tmp_path / "a.pt")
    assert opened(tmp_path / "a.pt", architecture).run(BATCH)[0] == pytest.approx(
        network(PICTURE).detach().numpy(), abs=1e-4
    )


def test_code_in_a_checkpoint_is_never_run(trained, tmp_path):
    class Trap:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w')",)

    torch.save({"model": trained.state_dict(), "extra": Trap()}, tmp_path / "beside.pt")
    (tmp_path / "bare.pt").write_bytes(pickle.dumps(Trap()))
    torch.save(trained, tmp_path / "whole.pt")
    assert opened(tmp_path / "beside.pt").run(BATCH)[0] == pytest.approx(trained(PICTURE).detach().numpy(), abs=1e-5)
    for name in ("bare.pt", "whole.pt"):
        with pytest.raises(ConversionError, match="state_dict"):
            opened(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_mismatch_names_the_keys_and_shapes(tmp_path):
    weights = Tint(num_classes=5).state_dict()
    weights["surplus.weight"] = weights.pop("third.0.bias")
    torch.save(weights, tmp_path / "a.pt")
    with pytest.raises(ConversionError) as caught:
        opened(tmp_path / "a.pt")
    for words in ("third.0.bias [48]", "surplus.weight [48]", "fc.weight is [5, 48], and should be [2, 48]"):
        assert words in str(caught.value)


def test_of_two_networks_in_one_file_the_recipe_chooses(trained, tmp_path):
    torch.save({"model": Tint().state_dict(), "ema": trained.state_dict()}, tmp_path / "a.pt")
    with pytest.raises(ConversionError, match="weights = 'ema'"):
        opened(tmp_path / "a.pt")
    assert opened(tmp_path / "a.pt", weights="ema").run(BATCH)[0] == pytest.approx(
        trained(PICTURE).detach().numpy(), abs=1e-5
    )
