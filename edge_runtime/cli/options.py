"""Options and endings that several commands share."""

from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

if TYPE_CHECKING:
    from edge_runtime.pipeline import Pipeline


class EngineName(str, Enum):
    openvino = "openvino"
    onnxruntime = "onnxruntime"
    tensorrt = "tensorrt"


JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
BundleOption = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, metavar="FILE", help="Use this bundle, not the reference bundle."),
]
EngineOption = Annotated[EngineName | None, typer.Option(help="Use this engine, not the best one present.")]


def fail(message: object, status: int = 2) -> NoReturn:
    """Ends the command with a message on standard error. Status 2 is a wrong call."""
    typer.echo(f"Error: {message}", err=True)
    raise typer.Exit(status)


def open_pipeline(bundle: Path | None, engine: EngineName | None, workers: int = 1) -> "Pipeline":
    from edge_runtime.bundles.archive import REFERENCE_BUNDLE, BundleError, read_bundle
    from edge_runtime.engines.selection import EngineError, select_engine
    from edge_runtime.pipeline import Pipeline
    from edge_runtime.screening.screener import Screener

    try:
        opened = read_bundle(bundle or REFERENCE_BUNDLE)
        selection = select_engine(opened, engine.value if engine else None, workers=workers)
    except (BundleError, EngineError) as error:
        fail(error)
    return Pipeline(Screener(opened.manifest, selection.runners), selection.engine)


def assignments(options: list[str] | None, flag: str) -> dict[str, str]:
    pairs = [option.partition("=") for option in options or ()]
    for name, equals, value in pairs:
        if not name or not value:
            fail(f"{flag} takes NAME=VALUE, not '{name}{equals}{value}'")
    return {name.strip().casefold(): value.strip() for name, _, value in pairs}


def _threshold(text: str) -> float | str:
    try:
        value = float(text)
    except ValueError:
        return text
    return value if 0 < value < 1 else fail(f"a threshold lies between 0 and 1, and {text} does not")


def thresholds_of(options: list[str] | None) -> dict[str, float | str]:
    return {name: _threshold(value) for name, value in assignments(options, "--threshold").items()}
