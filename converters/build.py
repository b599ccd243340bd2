"""From a recipe and photographs to a checked bundle."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from calibration import CalibrationError
from converters.answers import known_answers
from converters.assembly import assemble
from converters.checks import check_export, check_heads, check_logits
from converters.errors import ConversionError
from converters.float_graph import float_graph
from converters.forms import Form, forms
from converters.gate import Gate
from converters.originals import Original, open_original
from converters.parity import fewest_photographs, why_gate_is_blind
from converters.photographs import FEWEST_FOR_CALIBRATION, Photographs, choose_photographs
from converters.recipe import Network, Recipe
from converters.search import Search
from edge_runtime.bundles.archive import Bundle
from edge_runtime.bundles.known_answers import synthetic_input
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.colour import colour_reference, reference_of
from edge_runtime.engines.cache import Cache
from edge_runtime.engines.float_form import float_form
from edge_runtime.engines.graph import Array
from edge_runtime.engines.protocol import Engine
from edge_runtime.engines.selection import Candidate
from edge_runtime.screening.signals import Runner

_MAIN, _FALLBACK = Candidate("openvino"), Candidate("openvino", precision="float")
GATED = (_MAIN, Candidate("onnxruntime"), _FALLBACK)
_TIMED_RUNS = 5


@dataclass(frozen=True)
class Request:
    recipe: Recipe
    folder: Path  # what the recipe's paths start from
    photographs: Path
    gate_photographs: Path | None = None
    labels: Path | None = None
    all_float: bool = False
    workers: int = 1


@dataclass(frozen=True)
class Choice:
    form: Form
    milliseconds: dict[str, float]  # of CPU time for one input: the original's, and each engine's


@dataclass(frozen=True)
class Conversion:
    bundle: Bundle
    choices: dict[str, Choice]


def convert(request: Request, say: Callable[[str], None] = lambda line: None) -> Conversion:
    """Raises ConversionError rather than return a bundle that fails the parity gate."""
    torch.set_num_threads(1)  # the workers share the cores out
    recipe = request.recipe
    draft = assemble(recipe, request.folder)
    quantised = [name for name, each in recipe.models.items() if each.precision == "int8" and not request.all_float]
    originals = {name: _open(name, network, request.folder) for name, network in recipe.models.items()}
    fewest = fewest_photographs(recipe.parity) if quantised else 0
    photographs = choose_photographs(
        draft.manifest, request.photographs, request.gate_photographs, request.labels, fewest
    )
    manifest = _with_colour_reference(draft.manifest, photographs)
    say(
        f"Photographs: {len(photographs.calibration)} to calibrate on, {len(photographs.gate)} for the parity gate, "
        f"{photographs.left_out} unreadable or repeated"
    )

    engines = {candidate: candidate.open(Cache(None), request.workers) for candidate in GATED}
    runners = {name: original.run for name, original in originals.items()} | base_runners(draft, engines[_FALLBACK])
    gate = Gate(manifest, runners, photographs, request.workers)
    if blindness := why_gate_is_blind(manifest, quantised, gate.originals, recipe.parity):
        raise ConversionError(
            f"the parity gate could not fail on these photographs: {blindness}. Add photographs of the rarer kind, "
            "check the recipe's thresholds, mean and std, or keep the models in float with --float."
        )
    inputs = gate.calibration_inputs()
    ladders = {
        name: _ladder(name, original, inputs[name], engines[_MAIN], quantise=name in quantised)
        for name, original in originals.items()
    }
    search = Search(gate, engines, recipe.parity, say)
    chosen, figures = search.run(ladders)
    signed: dict[str, Runner] = {}
    if any(form.precision == "int8" for form in chosen.values()):
        signed, figures["tensorrt, simulated"] = search.signed(chosen, _FALLBACK)

    models, choices = dict(manifest.models), {}
    for name, form in chosen.items():
        model = models[name].model_copy(update={"precision": form.precision, "signed_int8": name in signed})
        loaded = {each: engine.load(each.form_of(form.graph, model)) for each, engine in engines.items()}
        sound = [*loaded.values(), *([signed[name]] if name in signed else [])]
        models[name] = model.model_copy(update={"known_answers": known_answers(sound, inputs[name])})
        timed = {"original": originals[name].run} | {each.engine: loaded[each] for each in GATED if each != _FALLBACK}
        choices[name] = Choice(form, {title: milliseconds(runner, inputs[name][0]) for title, runner in timed.items()})
    graphs = {**draft.graphs, **{name: form.graph for name, form in chosen.items()}}
    return Conversion(Bundle(manifest.model_copy(update={"models": models, "parity": figures}), graphs), choices)


def base_runners(draft: Bundle, engine: Engine) -> dict[str, Runner]:
    """The base's models, for both sides of the gate. Unrounded, or their own noise would be laid to the new ones."""
    return {name: engine.load(float_form(graph, rounding=False)) for name, graph in draft.graphs.items()}


def milliseconds(runner: Runner, batch: Array) -> float:
    times = []
    for _ in range(_TIMED_RUNS):
        start = time.process_time()
        runner(batch)
        times.append(time.process_time() - start)
    return 1000 * min(times)


@contextmanager
def _concerning(name: str) -> Iterator[None]:
    """The user's own code runs here, and libraries that have no common error."""
    try:
        yield
    except ConversionError as error:
        raise ConversionError(f"models.{name}: {error}") from error
    except Exception as error:
        raise ConversionError(f"models.{name}: {type(error).__name__}: {error}") from error


def _open(name: str, network: Network, folder: Path) -> Original:
    with _concerning(name):
        original = open_original(network, folder)
        check_heads(network, original.run(synthetic_input(network.view.size, (150, 80, 40), 24)))
    return original


def _ladder(
    name: str, original: Original, inputs: Sequence[Array], engine: Engine, *, quantise: bool
) -> Iterator[Form]:
    with _concerning(name):
        if len(inputs) < (FEWEST_FOR_CALIBRATION // 2 if quantise else 1):
            raise ConversionError(f"only {len(inputs)} of the calibration photographs show a fundus")
        graph = float_graph(original.export(), original.network)
        check_logits(original.network, graph)
        check_export(original.run, engine.load(graph), inputs[:2])
        yield from forms(graph, inputs, original.run, engine.load) if quantise else [Form(graph, "float", "float")]


def _with_colour_reference(manifest: Manifest, photographs: Photographs) -> Manifest:
    try:
        if manifest.colour_reference:
            reference_of(manifest)
        elif any(model.view.calibrated for model in manifest.models.values()):
            reference = colour_reference(map(photographs.pixels, photographs.calibration))
            return manifest.model_copy(update={"colour_reference": reference})
    except CalibrationError as error:
        raise ConversionError(str(error)) from error
    return manifest
