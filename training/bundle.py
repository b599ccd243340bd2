"""From trained weights to a bundle, through the converter that customers use."""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from converters.build import Conversion, Request, convert
from converters.recipe import read_recipe
from edge_runtime.engines.selection import select_engine
from edge_runtime.screening.screener import Screener
from training.data import Example, data_folder, examples
from training.fit import cross_validated_errors, fit_recipe, outlined_ratios

RECIPE = Path(__file__).with_name("recipe.toml")
CALIBRATION_PHOTOGRAPHS, GATE_PHOTOGRAPHS = 64, 600


def save_weights(trained: Mapping[str, Path], folder: Path) -> None:
    """Where the recipe looks for them, seen from `folder`. In half precision, which halves what a clone holds."""
    for name, network in read_recipe(RECIPE).models.items():
        tensors = torch.load(trained[name], weights_only=True, map_location="cpu")
        (folder / network.checkpoint).parent.mkdir(parents=True, exist_ok=True)
        # A running variance can be too small for 16 bits.
        halved = {key: (each.half() if each.ndim > 1 else each).contiguous() for key, each in tensors.items()}
        save_file(halved, folder / network.checkpoint)


def make_bundle(folder: Path, without: Sequence[str], workers: int, *, all_float: bool = False) -> Conversion:
    """Only training photographs are used, and the experts' cup outlines."""
    training, recipe = examples("train", without), read_recipe(RECIPE)
    outlined = [each for each in examples(without=without) if each.row["mask_by"] == "human"]
    with tempfile.TemporaryDirectory() as scratch:
        # Crops of the disc drive the networks to other ranges, but have no say in the colour reference.
        chosen = in_turn(training, lambda each: each.source)
        whole = linked(
            [each for each in chosen if each.is_full_field][:CALIBRATION_PHOTOGRAPHS], Path(scratch, "whole")
        )
        calibration = linked(chosen[:CALIBRATION_PHOTOGRAPHS], Path(scratch, "calibration"))
        gate = linked(chosen[CALIBRATION_PHOTOGRAPHS:][:GATE_PHOTOGRAPHS], Path(scratch, "gate"))
        request = Request(recipe, folder, whole, all_float=True, workers=workers)
        unfitted = convert(request).bundle
        screener = Screener(unfitted.manifest, select_engine(unfitted).runners)
        ratios = outlined_ratios(screener, outlined)
        errors, large = cross_validated_errors(ratios), ratios[:, 1] >= 0.7
        print(f"Cup-to-disc error, cross-validated: {errors.mean():.3f}; {errors[large].mean():.3f} on large cups")
        colours = {"colour_reference": unfitted.manifest.colour_reference}
        request = replace(request, recipe=fit_recipe(recipe, screener, training, ratios).model_copy(update=colours))
        if not all_float:
            request = replace(request, photographs=calibration, gate_photographs=gate, all_float=False)
        return convert(request, print)


def in_turn(chosen: Sequence[Example], kind: Callable[[Example], str]) -> list[Example]:
    """Shuffled, always alike, and then one of each kind after another."""
    shuffled = [chosen[index] for index in np.random.default_rng(0).permutation(len(chosen))]
    counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return sorted(shuffled, key=lambda each: next(counters[kind(each)]))


def linked(chosen: Sequence[Example], folder: Path) -> Path:
    folder.mkdir()
    for example in chosen:
        (folder / example.file.replace("/", "-")).symlink_to((data_folder() / example.file).resolve())
    return folder
