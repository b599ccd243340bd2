"""fundus-convert rnfl"""

from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import fail


def command(
    table: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Scans, with a diagnosis for each eye.")],
    output: Annotated[Path, typer.Option(dir_okay=False, metavar="FILE", help="The bundle to write.")],
    label: Annotated[str, typer.Option(metavar="HEADING", help="The column that says yes or no.")] = "glaucoma",
    test: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, metavar="FILE", help="Other eyes, to judge it on.")
    ] = None,
    base: Annotated[str, typer.Option(metavar="BUNDLE", help="Gives all else: a file, or `reference`.")] = "reference",
    name: str = "clinic",
    version: Annotated[int, typer.Option(min=1)] = 1,
) -> None:
    """Fit a site's own glaucoma model to its OCT scans, and put it in a bundle.

    Exits with 1 if it fails the parity gate, and with 2 for a mistake in the input. Example:

    fundus-convert rnfl scans.xlsx --test later-scans.xlsx --output clinic.bundle
    """
    from converters.assembly import read_base
    from converters.errors import ConversionError, ParityError
    from converters.recipe import explained
    from edge_runtime.bundles.archive import Bundle, BundleError, write_bundle
    from edge_runtime.bundles.manifest import Manifest

    try:
        from converters.rnfl import fit_rnfl, read_cases
        from converters.rnfl_report import describe, judge
    except ModuleNotFoundError as error:
        fail(f"fitting needs {error.name}; install fundus-edge with its extra [convert]")
    if output.resolve() in [each.resolve() for each in (table, test) if each]:
        fail(f"--output would overwrite {output}, which is an input")
    try:
        below = read_base(base, Path())
        with explained("The call"):
            manifest = Manifest.model_validate(below.manifest.model_dump() | {"name": name, "version": version})
        (cases, unread), others = read_cases(table, label), read_cases(test, label) if test else None
        fit = fit_rnfl(cases, f"Soft vote of four classifiers, fitted for {manifest.id}")
        write_bundle(Bundle(manifest.model_copy(update={"rnfl": fit.spec}), below.graphs), output)
    except ParityError as error:
        fail(f"no bundle was written: {error}", 1)
    except (ConversionError, BundleError, OSError) as error:
        fail(error)
    lines = [*describe(fit, unread), *(judge(fit.spec, *others) if others else ())]
    typer.echo("\n".join([*lines, f"Wrote {output}: bundle {manifest.id}"]))
