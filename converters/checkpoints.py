"""Takes the tensors out of a checkpoint, however it was saved. Nothing that the file names is imported or run."""

import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from converters.errors import ConversionError

_WRAPPERS = {"module", "_orig_mod"}  # of DataParallel and torch.compile
_TRAINING_ONLY = {"aux1", "aux2", "AuxLogits", "aux_classifier", "num_batches_tracked", "n_averaged"}
_SHOWN = 5


class _Ignored:
    """Stands in for a NumPy value beside the weights, such as the best score so far."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _IgnoredTable:
    """Stands in for any other object, such as Lightning's hyperparameters. Only a real dict may be filled."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Every tensor, named by its way through the nested dictionaries."""
    try:
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        tensors = dict(_flatten(safetensors.torch.load_file(path) if is_safetensors else _load_weights(path)))
    except Exception as error:  # each stage of reading has errors of its own
        raise ConversionError(
            f"{path} is damaged, or holds more than weights and plain settings ({type(error).__name__}); "
            "save it with torch.save(model.state_dict(), ...)"
        ) from error
    if not tensors:
        raise ConversionError(
            f"{path} has no state dict. A whole pickled model is code, and is not loaded; "
            "save it with torch.save(model.state_dict(), ...)"
        )
    return tensors


def load_weights(network: nn.Module, tensors: Mapping[str, Tensor], part: str | None) -> None:
    """Finds the network's weights among the tensors. Every one must be there, and no other beside them."""
    own = network.state_dict()
    names = {_plain(name): name for name in own if _matters(name)}
    saved = {_plain(name): tensor for name, tensor in tensors.items() if _matters(name)}
    prefix = _find_prefix(set(names), saved, part)
    found = {name.removeprefix(prefix): tensor for name, tensor in saved.items() if name.startswith(prefix)}
    faults = {
        "missing from the checkpoint": [
            f"{key} {_shape(own[name])}" for key, name in names.items() if key not in found
        ],
        "not in the architecture": [f"{key} {_shape(tensor)}" for key, tensor in found.items() if key not in names],
        "of another shape": [
            f"{key} is {_shape(found[key])}, and should be {_shape(own[name])}"
            for key, name in names.items()
            if key in found and found[key].shape != own[name].shape
        ],
        "not finite": [key for key, tensor in found.items() if not tensor.isfinite().all()],
    }
    if any(faults.values()):
        lines = (
            f"\n  {len(keys)} {fault}: {'; '.join(keys[:_SHOWN])}{'; ...' * (len(keys) > _SHOWN)}"
            for fault, keys in faults.items()
            if keys
        )
        raise ConversionError(f"the checkpoint does not fit the architecture:{''.join(lines)}")
    network.load_state_dict({name: found[key] for key, name in names.items()}, strict=False)


def _load_weights(path: Path) -> object:
    zipped = zipfile.is_zipfile(path)
    foreign = torch.serialization.get_unsafe_globals_in_checkpoint(path) if zipped else []
    stand_ins = [(_Ignored if name.startswith("numpy") else _IgnoredTable, name) for name in foreign]
    with torch.serialization.safe_globals(list(stand_ins)):
        return torch.load(path, map_location="cpu", weights_only=True)


def _flatten(saved: object, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    for key, value in saved.items() if isinstance(saved, Mapping) else ():
        if isinstance(value, Tensor):
            yield f"{prefix}{key}", value
        else:
            yield from _flatten(value, f"{prefix}{key}.")


def _find_prefix(wanted: set[str], saved: Mapping[str, Tensor], part: str | None) -> str:
    """The prefix under which most of the wanted names are found."""
    counts: dict[str, int] = {}
    for name in saved:
        steps = name.split(".")
        for cut in range(len(steps)):
            prefix = "".join(f"{step}." for step in steps[:cut])
            counts[prefix] = counts.get(prefix, 0) + (name.removeprefix(prefix) in wanted)
    if part is not None:
        counts = {prefix: count for prefix, count in counts.items() if prefix.startswith(f"{_plain(part)}.")}
        if not counts:
            raise ConversionError(f"the checkpoint has nothing under weights = '{part}'")
    most = max(counts.values(), default=0)
    best = [prefix for prefix, count in counts.items() if count == most] or [""]
    if most == len(wanted) and len(best) > 1:
        choices = " or ".join(f"weights = '{prefix[:-1]}'" for prefix in best if prefix)
        raise ConversionError(f"the checkpoint holds several networks that fit; choose with {choices}")
    return best[0]


def _plain(name: str) -> str:
    return ".".join(step for step in name.split(".") if step not in _WRAPPERS)


def _matters(name: str) -> bool:
    return _TRAINING_ONLY.isdisjoint(name.split("."))


def _shape(tensor: Tensor) -> str:
    return str(list(tensor.shape))
