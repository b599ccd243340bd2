"""Takes the three published systems from checkpoint to daemon. FUNDUS_DATA names the labelled photographs.

python -m benchmarks.systems [a] [b] [c] [--work DIR] [--write]

Their authors released no weights, so each network gets a head fitted on real photographs, on a frozen backbone.
`python -m benchmarks.speed --systems DIR` then times what this leaves in DIR.
"""

# It drives the daemon with the tests' helpers, which have no annotations.
# mypy: allow-untyped-calls

import argparse
import math
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from benchmarks.pages import markdown, show
from converters.architectures import make_networks
from converters.recipe import Network, read_recipe
from edge_runtime.bundles.archive import Bundle, read_bundle
from edge_runtime.cli.options import open_pipeline
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.selection import Candidate
from edge_runtime.engines.signed_form import signed_form
from edge_runtime.engines.tensorrt_plan import build_plan
from edge_runtime.screening.screener import Screening
from edge_runtime.screening.views import Window, render
from tests.support.daemon import RunningDaemon
from training.bundle import in_turn, linked
from training.data import UNKNOWN, Example, data_folder, examples

FITTED_ON, CALIBRATION, GATE = 72, 20, 120
SOURCES = {"a": ("hygd",), "b": ("idrid", "hygd", "vietai"), "c": ("hygd",)}
# VGG and GoogLeNet keep their random first weights, which leaves their cost and their layers as they are.
PRETRAINED = {"resnet50": "resnet50.a1_in1k", "converters.architectures:BilinearDenseNet": "densenet121.ra_in1k"}
_ENGINES = ("openvino int8", "onnxruntime int8", "tensorrt, simulated")
_GRADES = ("mild", "moderate", "severe", "proliferative")


def target(model: str, label: str, example: Example) -> float:
    disease = example.macular_disease if model == "central" else example.label("glaucoma")
    if label in _GRADES:
        return float(example.label("dr_grade") > _GRADES.index(label)) if example.row["dr_grade"] else UNKNOWN
    if label == "abnormal":
        return float(example.row["vascular_occlusion"] == "1" or example.row["opacity"] == "1")
    return 1 - disease if label == "healthy" else disease


def fit_head(name: str, network: Network, screened: dict[Example, Screening], folder: Path) -> None:
    torch.manual_seed(0)
    module = next(make_networks(network, folder))
    if network.architecture in PRETRAINED:
        weights = timm.create_model(PRETRAINED[network.architecture], pretrained=True).state_dict()
        module.load_state_dict({k: v for k, v in weights.items() if not k.startswith(("fc", "classifier"))}, False)
    mean, std = (torch.tensor(each)[:, None, None] for each in (network.mean, network.std))
    views = [torch.from_numpy(_view(network, *each)).permute(2, 0, 1) for each in screened.items()]
    batches = ((torch.stack(views) / 255 - mean) / std).split(4)
    last = [each for each in module.modules() if isinstance(each, nn.Linear)][-1]
    gathered: list[Tensor] = []
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        if network.architecture not in PRETRAINED:
            torch.optim.swa_utils.update_bn(batches[:6], module)
        hook = last.register_forward_pre_hook(lambda _, given: gathered.append(given[0].float()))
        for batch in batches:
            module.eval()(batch.contiguous(memory_format=torch.channels_last))
        hook.remove()
    features = torch.cat(gathered)
    labels = [label for head in network.heads for label in head.labels[head.kind == "ordinal" :]]
    for row, label in enumerate(labels):
        truth = torch.tensor([target(name, label, each) for each in screened])
        last.weight.data[row], last.bias.data[row] = _nearest_mean(features, truth)
    torch.save(module.state_dict(), folder / network.checkpoint)


def _nearest_mean(features: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Logits of 2 and -2 at the two classes' means. A few dozen photographs bear no richer fit."""
    yes, no = features[truth == 1].mean(0), features[truth == 0].mean(0)
    weight = 4 * (yes - no) / (yes - no).square().sum()
    return weight, -weight @ (yes + no) / 2


def _view(network: Network, example: Example, screening: Screening) -> np.ndarray:
    view, anatomy, picture = network.view, screening.anatomy, example.picture()
    spot = anatomy.disc if view.region == "disc" else anatomy.fovea
    whole = {"picture": Window.of_picture(picture), "field": Window.of_field(screening.field)}
    window = whole.get(view.region) or Window.around(spot.x, spot.y, view.span * anatomy.diameter, screening.field)
    return render(picture, screening.field, window, view)


def convert(*arguments: object) -> None:
    subprocess.run([str(Path(sys.executable).with_name("fundus-convert")), *map(str, arguments)], check=True)


def prepare(system: str, folder: Path, screen: Callable[[Example], Screening]) -> Sequence[Example]:
    """Leaves the recipe, the checkpoints, and a bundle in INT8 and one in float. Returns the gate's photographs."""
    recipe = folder / "recipe.toml"
    pool = [each for each in examples("train") if each.source in SOURCES[system]]
    chosen = in_turn(pool, lambda each: each.source if system == "b" else each.row["glaucoma"])
    fitting, calibration, gate = np.split(np.array(chosen), np.cumsum([FITTED_ON, CALIBRATION, GATE]))[:3]
    if not recipe.exists():
        convert("init", recipe, "--system", system)
    for name, network in read_recipe(recipe).models.items():
        if not (folder / network.checkpoint).exists():
            fit_head(name, network, {each: screen(each) for each in fitting}, folder)
    with tempfile.TemporaryDirectory() as scratch:
        one, few, many = (
            linked(list(each), Path(scratch, str(len(each)))) for each in (calibration[:2], calibration, gate)
        )
        if not (folder / "int8.bundle").exists():
            convert(
                "build", recipe, "--photographs", few, "--gate-photographs", many, "--output", folder / "int8.bundle"
            )
        if not (folder / "float.bundle").exists():
            convert("build", recipe, "--photographs", one, "--float", "--output", folder / "float.bundle")
    return list(gate)


def through_daemon(path: Path, chosen: Sequence[Example]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        settings = f'bundle = "{path.resolve()}"\n[cameras.room]\nfolder = "camera"'
        with RunningDaemon(Path(scratch), settings) as daemon:
            for number, example in enumerate(chosen):
                record = daemon.capture(f"{number}.jpg", (data_folder() / example.file).read_bytes())
                if (
                    record["outcome"] == "failed"
                    or record["findings"].keys() != read_bundle(path).manifest.findings.keys()
                ):
                    raise SystemExit(f"{path} does not run in the daemon: {record['detail']}")


def tensorrt_megabytes(bundle: Bundle) -> float:
    import tensorrt_rtx

    forms = (Candidate("tensorrt").form_of(bundle.graphs[name], each) for name, each in bundle.manifest.models.items())
    return sum(len(build_plan(tensorrt_rtx, signed_form(each), "none", Cache(None))) for each in forms) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", default=list(SOURCES))
    parser.add_argument("--work", type=Path, default=Path("runs"))
    parser.add_argument("--write", action="store_true", help="put the table into docs/converting.md")
    options = parser.parse_args()
    screener, rows = open_pipeline(None, None).screener, []
    for system in options.systems:
        folder = options.work / f"system-{system}"
        folder.mkdir(parents=True, exist_ok=True)
        gate = prepare(system, folder, lambda example: screener.screen(example.picture().level(0)))
        through_daemon(folder / "int8.bundle", gate[:3])
        bundle = read_bundle(folder / "int8.bundle")
        parities = bundle.manifest.parity
        equal = [min(parities[name].agreement.values()) if name in parities else math.nan for name in _ENGINES]
        shift = max(next(iter(parities.values())).largest_shift.values())
        sizes = [f"{(folder / f'{each}.bundle').stat().st_size / 1e6:.0f}" for each in ("float", "int8")]
        shares = [f"{each:.1%}" for each in equal]
        rows.append([system.upper(), *shares, f"{shift:.3f}", *sizes, f"{tensorrt_megabytes(bundle):.0f}"])
    header = ("System", "OpenVINO", "ONNX Runtime", "TensorRT's form", "Largest shift", "Float MB", "MB", "Plans MB")
    show({"systems": markdown(header, rows)}, "converting.md" if options.write else None)


if __name__ == "__main__":
    main()
