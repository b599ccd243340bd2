"""`fundus-edge evaluate`."""

import json
import os
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from edge_runtime.cli.options import (
    BundleOption,
    EngineOption,
    JsonOption,
    assignments,
    fail,
    open_pipeline,
    thresholds_of,
)


class Level(str, Enum):
    photograph = "photograph"
    eye = "eye"
    patient = "patient"


_TABLE, _GOALS = "Reading the table", "End points and thresholds"


def _input(help: str) -> Any:
    return typer.Option(exists=True, dir_okay=False, metavar="FILE", help=help)


def _output(help: str) -> Any:
    return typer.Option(dir_okay=False, writable=True, metavar="FILE", help=help)


def _rate(help: str) -> Any:
    return typer.Option(metavar="RATE", help=f"{help} 0.9, 90% or FINDING=0.9.", rich_help_panel=_GOALS)


def command(
    labels: Annotated[
        Path,
        typer.Argument(
            exists=True,
            dir_okay=False,
            metavar="LABELS",
            help="A CSV or xlsx table: file, optionally patient, eye and camera, and a column for each finding.",
        ),
    ],
    results: Annotated[Path | None, _input("Use these stored results (JSON lines) instead of screening.")] = None,
    photographs: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, metavar="DIR", help="Where they are, if not beside the table."),
    ] = None,
    as_json: JsonOption = False,
    html: Annotated[Path | None, _output("Also write a report with ROC curves and a gallery of the errors.")] = None,
    save_results: Annotated[Path | None, _output("Keep the results of screening, for --results.")] = None,
    compare: Annotated[Path | None, _input("Test the AUCs against another bundle, or its stored results.")] = None,
    bundle: BundleOption = None,
    engine: EngineOption = None,
    calibration: Annotated[Path | None, _input("The camera's profile, from `calibrate`.")] = None,
    ignore_quality: Annotated[
        bool, typer.Option("--ignore-quality", help="Also give the figures as if there were no quality gate.")
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE=HEADING", help="Name a column, as in patient=NHI.", rich_help_panel=_TABLE),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.", rich_help_panel=_TABLE)
    ] = None,
    ignore_folders: Annotated[
        bool, typer.Option("--ignore-folders", help="Match names whose folders differ.", rich_help_panel=_TABLE)
    ] = False,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="FINDING=VALUE", help="A number or an operating point.", rich_help_panel=_GOALS),
    ] = None,
    min_sensitivity: Annotated[list[str] | None, _rate("The end point's floor, if not 0.85:")] = None,
    min_specificity: Annotated[list[str] | None, _rate("The same, if not 0.85 (0.90 for retinopathy):")] = None,
    want_sensitivity: Annotated[list[str] | None, _rate("Find the threshold that gives this sensitivity:")] = None,
    want_specificity: Annotated[list[str] | None, _rate("Find the threshold that gives this specificity:")] = None,
    level: Annotated[
        Level | None,
        typer.Option(help="What a case is. By default a patient, if all are known.", rich_help_panel=_GOALS),
    ] = None,
    require_pass: Annotated[
        bool, typer.Option("--require-pass", help="Exit with 1 if an end point is not met.", rich_help_panel=_GOALS)
    ] = False,
) -> None:
    """Validate a bundle against a site's own labels.

    Examples:

    fundus-edge evaluate labels.xlsx --photographs photographs/ --html report.html

    fundus-edge evaluate labels.csv --results results.jsonl --want-sensitivity 0.95

    fundus-edge evaluate labels.csv --compare candidate.bundle --json
    """
    if results and (ignore_quality or save_results or ((engine or calibration) and not compare)):
        fail("--engine, --calibration, --ignore-quality and --save-results are for screening, not for --results")
    _check_outputs([html, save_results], [labels, results, compare, bundle, calibration])
    floors = {"sensitivity": _rates(min_sensitivity), "specificity": _rates(min_specificity)}
    wanted = {"sensitivity": _rates(want_sensitivity), "specificity": _rates(want_specificity)}
    if any(floor == 1 for each in floors.values() for floor in each.values()):
        fail("no interval can lie above a floor of 1")
    thresholds = thresholds_of(threshold)

    from edge_runtime.bundles.archive import BundleError
    from edge_runtime.cli.progress import with_progress
    from edge_runtime.evaluation.analysis import analyse
    from edge_runtime.evaluation.gather import Gatherer, open_private
    from edge_runtime.evaluation.goals import Goals
    from edge_runtime.evaluation.page import render_page
    from edge_runtime.evaluation.photographs import Photographs
    from edge_runtime.evaluation.terminal import print_report, printable
    from edge_runtime.screening.screener import Policy

    gatherer = Gatherer(
        labels=labels,
        photographs=Photographs(photographs or labels.parent, ignore_folders=ignore_folders),
        open_pipeline=lambda file, workers: open_pipeline(file, engine, workers),
        progress=with_progress,
        bundle=bundle,
        policy=Policy(thresholds=thresholds, ignore_quality=ignore_quality),
        calibration=calibration,
        columns=assignments(column, "--column"),
        sheet=sheet,
        ignore_folders=ignore_folders,
    )
    try:
        study, thumbnail = gatherer.from_results(results) if results else gatherer.by_screening(save_results)
        if compare:
            study = gatherer.compared(study, compare)
        report = analyse(study, Goals(floors, wanted, level.value if level else None))
        if html:
            page = render_page(report, thumbnail)
            with open_private(html) as file:
                file.write(page)
    except (BundleError, ValueError, OSError) as error:
        fail(printable(str(error)))
    if as_json:
        print(json.dumps(report, allow_nan=False))
        if unmatched := report["rows"]["unmatched"]:
            typer.echo(
                f"{len(unmatched):,} of {report['rows']['total']:,} rows are left out: see rows.unmatched", err=True
            )
    else:
        print_report(report)
    raise typer.Exit(int(require_pass and not report["passed"]))


def _check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before the screening, which may take hours."""
    taken = {each.resolve() for each in inputs if each}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            fail(f"{path} is named twice, and would be overwritten")
        if not path.exists() and not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            fail(f"{path.parent} is not a folder that can be written to")
        taken.add(path.resolve())


def _rates(options: list[str] | None) -> dict[str, float]:
    """By finding, or under the empty name for every finding."""
    rates = {}
    for option in options or ():
        finding, _, text = option.rpartition("=")
        try:
            rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            rate = 0
        if not 0 < rate <= 1:
            fail(f"'{option}' is not a rate; write it like 0.9, 90% or glaucoma=0.9")
        rates[finding.strip().casefold()] = rate
    return rates
