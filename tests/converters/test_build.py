"""The converter as its user calls it, though in this process, which has imported PyTorch already."""

import cv2
import numpy as np
import openvino
import pytest
import torch
from typer.testing import CliRunner

from converters.architectures import make_networks
from converters.assembly import assemble
from converters.checks import check_heads
from converters.cli.main import app
from converters.recipe import read_recipe
from edge_runtime.bundles.archive import read_bundle
from edge_runtime.bundles.known_answers import synthetic_input, why_wrong
from edge_runtime.bundles.manifest import View
from edge_runtime.engines.selection import select_engine
from edge_runtime.screening.field import find_field
from edge_runtime.screening.pyramid import Pyramid
from edge_runtime.screening.screener import Screener
from edge_runtime.screening.views import Window, render
from tests.support.networks import BrightSpot, Sharpness, eye, fitted_tint, write_photographs

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def view_of(pixels):
    field = find_field(picture := Pyramid(pixels))
    view = render(picture, field, Window.of_field(field), View(size=64))
    return torch.tensor((view / 255 - MEAN) / STD, dtype=torch.float32).permute(2, 0, 1)


def screener_of(path):
    bundle = read_bundle(path)
    return Screener(bundle.manifest, select_engine(bundle).runners)


@pytest.fixture
def recipe(tmp_path):
    """`init`'s recipe for a new finding, changed as its comments ask."""
    torch.save(fitted_tint(view_of).state_dict(), tmp_path / "tint.pt")
    path, options = tmp_path / "recipe.toml", ("--architecture", "tests.support.networks:Tint", "--finding", "pallor")
    assert run("init", path, "--checkpoint", tmp_path / "tint.pt", *options).exit_code == 0
    text = path.read_text().replace("size = 512", "size = 64").replace("version = 1", "version = 1\nbase_findings = []")
    path.write_text(text)
    return path


def build(recipe, numbers, *options):
    photographs = write_photographs(recipe.with_name(f"photographs-{len(numbers)}"), numbers)
    return run(
        "build",
        recipe,
        "--photographs",
        photographs,
        "--output",
        recipe.with_name("out.bundle"),
        "--workers",
        1,
        *options,
    )


def test_a_checkpoint_becomes_an_int8_bundle_that_keeps_its_decisions(recipe, tmp_path):
    (tmp_path / "labels.csv").write_text("file,pallor\n" + "".join(f"{n}.jpg,{n % 2}\n" for n in range(120)))
    done = build(recipe, range(120), "--labels", tmp_path / "labels.csv")
    assert done.exit_code == 0, done.output
    assert "INT8 for" in done.stdout and "AUC: pallor" in done.stdout
    screener = screener_of(tmp_path / "out.bundle")
    assert screener.manifest.models["own"].precision == "int8"
    assert {"openvino int8", "onnxruntime int8", "tensorrt, simulated"} <= screener.manifest.parity.keys()
    network = fitted_tint(view_of)
    for number in (500, 501):
        finding = screener.screen(eye(number)).findings["pallor"]
        assert finding.positive == bool(number % 2)
        assert finding.score == pytest.approx(network(view_of(eye(number))[None]).softmax(1)[0, 1].item(), abs=0.03)

    assert run("export", tmp_path / "out.bundle", "--format", "openvino", "--output", tmp_path / "ir").exit_code == 0
    compiled = openvino.compile_model(tmp_path / "ir/own.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert why_wrong(screener.manifest.models["own"], lambda batch: compiled(batch).to_tuple()) is None


def test_too_few_or_too_uniform_photographs_are_refused_as_no_gate(recipe):
    assert "100 others" in build(recipe, range(30)).output
    recipe.write_text(f"{recipe.read_text()}\n[parity]\nagreement = 0.9")
    assert "could not fail" in build(recipe, range(0, 60, 2)[1:]).output
    assert not recipe.with_name("out.bundle").exists()


def test_a_customers_own_cropping_and_quality_networks_take_the_place_of_ours(tmp_path, retina):
    torch.save(BrightSpot().state_dict(), tmp_path / "spot.pt")
    torch.save(Sharpness().state_dict(), tmp_path / "sharp.pt")
    (tmp_path / "recipe.toml").write_text("""
        name = "own"
        base = "reference"
        anatomy = { disc = "spot.disc", disc_size = false, fovea_offset = false }
        [quality]
        faults = [{ signal = "sharp.blurred", reason = "out_of_focus" }]
        not_a_fundus = false
        min_disc_size = 0.01
        [models.spot]
        checkpoint = "spot.pt"
        architecture = "tests.support.networks:BrightSpot"
        mean = 0
        std = 1
        view = { region = "picture", size = 96 }
        heads = [{ kind = "mask", labels = ["disc"] }]
        [models.sharp]
        checkpoint = "sharp.pt"
        architecture = "tests.support.networks:Sharpness"
        mean = 0
        std = 1
        view = { size = 200 }
        heads = [{ kind = "sigmoid", labels = ["blurred"] }]
    """)
    done = build(tmp_path / "recipe.toml", range(2), "--float")
    assert done.exit_code == 0, done.output
    screener = screener_of(tmp_path / "out.bundle")
    assert "quality" not in screener.manifest.models
    sharp, blurred = screener.screen(retina), screener.screen(cv2.blur(retina, (41, 41)))
    assert (sharp.anatomy.disc.x, sharp.anatomy.disc.y) == pytest.approx((225, 640), abs=60)  # inside the disc
    assert "out_of_focus" not in sharp.reasons and "out_of_focus" in blurred.reasons


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("threshold = 0.5", "treshold = 0.5", "did you mean threshold?"),
        ('"own.diseased"]', '"own.sick"]', "own.diseased"),
        ("0.485", "124", "divide"),
        ('kind = "softmax"', 'kind = "mask"', "'own.diseased' is a mask"),
        ("# One head", "arguments = { num_classes = 3 }\n#", "fc.weight is [2, 48], and should be [3, 48]"),
        ('"tint.pt"', '"gone.pt"', "there is no checkpoint"),
    ],
)
def test_a_mistake_in_the_recipe_is_named(recipe, old, new, words):
    recipe.write_text(recipe.read_text().replace(old, new))
    done = build(recipe, range(1), "--float")
    assert done.exit_code == 2 and words in done.output


def test_init_overwrites_nothing(recipe):
    before = recipe.read_text()
    assert run("init", recipe, "--system", "a").exit_code == 2 and recipe.read_text() == before


@pytest.mark.parametrize(("system", "findings"), [("a", 1), ("b", 4), ("c", 1)])
def test_a_published_systems_recipe_fits_its_architectures(tmp_path, system, findings):
    """Without weights. `python -m benchmarks.systems` takes each the whole way."""
    run("init", tmp_path / "recipe.toml", "--system", system)
    recipe = read_recipe(tmp_path / "recipe.toml")
    assert len(assemble(recipe, tmp_path).manifest.findings) == findings
    for network in recipe.models.values():
        with torch.device("meta"):
            batch = torch.empty(synthetic_input(network.view.size, (0, 0, 0), 0).shape).permute(0, 3, 1, 2)
            outputs = next(make_networks(network, tmp_path)).eval()(batch)
        check_heads(network, [np.zeros(each.shape) for each in (outputs if isinstance(outputs, tuple) else [outputs])])
