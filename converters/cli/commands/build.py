"""fundus-convert build"""

from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import fail


def command(
    recipe: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A recipe, as `init` writes one.")],
    photographs: Annotated[
        Path,
        typer.Option(
            exists=True, file_okay=False, metavar="DIR", help="Healthy and diseased eyes; 164 or more is best."
        ),
    ],
    output: Annotated[Path, typer.Option(dir_okay=False, metavar="FILE", help="The bundle to write.")],
    gate_photographs: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, metavar="DIR", help="Judge on these; only calibrate on the others."),
    ] = None,
    labels: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, metavar="FILE", help="A table as for `evaluate`, to compare AUCs."),
    ] = None,
    all_float: Annotated[bool, typer.Option("--float", help="Do not quantise. One photograph is enough.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, max=64, help="Threads; by default they fill the cores.")] = None,
) -> None:
    """Convert a recipe's checkpoints to the fastest bundle that keeps their decisions.

    Exits with 1 if no form passes the parity gate, and with 2 for a mistake in the input. Examples:

    fundus-convert build recipe.toml --photographs photographs/ --output clinic.bundle

    fundus-convert build recipe.toml --photographs train/ --gate-photographs val/ --labels val.csv --output a.bundle
    """
    from rich.console import Console

    from converters.errors import ConversionError, ParityError
    from converters.recipe import read_recipe
    from edge_runtime.batch import MAX_WORKERS, workers_for
    from edge_runtime.bundles.archive import BundleError, write_bundle

    try:
        parsed = read_recipe(recipe)
        if not output.parent.is_dir():
            fail(f"there is no folder {output.parent} to write the bundle in")
        given = [recipe, labels, *(recipe.parent / each.checkpoint.expanduser() for each in parsed.models.values())]
        if output.resolve() in [each.resolve() for each in given if each]:
            fail(f"--output would overwrite {output}, which is an input")
        try:
            from converters.build import Request, convert
            from converters.report import print_report
        except ModuleNotFoundError as error:
            fail(f"converting needs {error.name}; install fundus-edge with its extra [convert]")
        workers = workers or workers_for(MAX_WORKERS)
        request = Request(parsed, recipe.parent, photographs, gate_photographs, labels, all_float, workers)
        conversion = convert(request, lambda line: typer.echo(line, err=True))
        write_bundle(conversion.bundle, output)
    except ParityError as error:
        fail(f"no bundle was written: {error}", 1)
    except (ConversionError, BundleError) as error:
        fail(error)
    console = Console(markup=False, highlight=False)
    print_report(conversion, console if console.is_terminal else Console(markup=False, width=140))
    typer.echo(f"Wrote {output}: bundle {conversion.bundle.manifest.id}, {output.stat().st_size / 1e6:.1f} MB")
