"""Puts a recipe and its base bundle together into a manifest."""

from pathlib import Path
from typing import Any

from converters.errors import ConversionError
from converters.recipe import Recipe, explained
from edge_runtime.bundles.archive import REFERENCE_BUNDLE, Bundle, BundleError, read_bundle
from edge_runtime.bundles.manifest import Manifest


def assemble(recipe: Recipe, folder: Path) -> Bundle:
    """The new bundle's manifest, with the graphs of only those models that it takes from the base."""
    base = read_base(recipe.base, folder) if recipe.base else None
    given = base.manifest.model_dump() if base else {"models": {}, "anatomy": {}, "quality": {}, "findings": {}}
    kept = given["findings"] if recipe.base_findings is None else recipe.base_findings
    if unknown := [name for name in kept if name not in given["findings"]]:
        raise ConversionError(f"base_findings names {unknown[0]}, but the base has {list(given['findings']) or 'none'}")
    if "cup_outline" in recipe.anatomy:  # the correction was fitted to the base's outlines
        given["anatomy"].pop("vcdr_correction", None)
    with explained("The recipe"):
        manifest = Manifest.model_validate(
            {
                **recipe.model_dump(include={"name", "version", "description"}),
                "models": given["models"] | {name: network.model for name, network in recipe.models.items()},
                "anatomy": _laid_over(given["anatomy"], recipe.anatomy),
                "quality": _laid_over(given["quality"], recipe.quality),
                "findings": {name: given["findings"][name] for name in kept} | recipe.findings,
                "rnfl": recipe.rnfl or given.get("rnfl"),
            }
        )
    used = {signal.partition(".")[0] for _, signal, _ in manifest.wiring()}
    if idle := [name for name in recipe.models if name not in used]:
        raise ConversionError(f"nothing uses models.{idle[0]}; name its signals in a finding, [anatomy] or [quality]")
    models = {name: model for name, model in manifest.models.items() if name in used}
    graphs = {name: base.graphs[name] for name in models if base and name not in recipe.models}
    # A bundle has one colour reference, and the base's models have learnt theirs.
    inherited = given.get("colour_reference") if any(models[name].view.calibrated for name in graphs) else None
    changes = {"models": models, "colour_reference": recipe.colour_reference or inherited}
    return Bundle(manifest.model_copy(update=changes), graphs)


def read_base(base: str, folder: Path) -> Bundle:
    try:
        return read_bundle(REFERENCE_BUNDLE if base == "reference" else folder / Path(base).expanduser())
    except BundleError as error:
        raise ConversionError(f"base: {error}") from error


def _laid_over(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (below | above).items() if value is not False}
