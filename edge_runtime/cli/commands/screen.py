"""`fundus-edge screen`."""

import json
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import BundleOption, EngineOption, JsonOption, fail, open_pipeline, thresholds_of
from edge_runtime.record import Record


def command(
    paths: Annotated[
        list[Path], typer.Argument(exists=True, metavar="PATH...", help="Photographs, RNFL tables, or folders of them.")
    ],
    as_json: JsonOption = False,
    overlay: Annotated[
        Path | None,
        typer.Option(file_okay=False, metavar="DIR", help="Draw each photograph's anatomy and verdict here."),
    ] = None,
    bundle: BundleOption = None,
    engine: EngineOption = None,
    calibration: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, metavar="FILE", help="The camera's profile, from `calibrate`."),
    ] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="FINDING=VALUE", help="Another threshold: a number or an operating point."),
    ] = None,
    ignore_quality: Annotated[
        bool, typer.Option("--ignore-quality", help="For studies: score ungradable findings too.")
    ] = False,
) -> None:
    """Screen photographs and print a result for each.

    Exits with 1 if any file was rejected or failed, and with 2 for a wrong call.

    Examples:

    fundus-edge screen photographs/ --overlay overlays/

    fundus-edge screen left.jpg right.dcm --json --threshold glaucoma=sensitive
    """
    from edge_runtime.batch import captures_in, expand, in_order, workers_for
    from edge_runtime.capture.names import is_capture_name
    from edge_runtime.cli.progress import with_progress
    from edge_runtime.overlay import overlay_paths, save_overlay
    from edge_runtime.pipeline import Camera
    from edge_runtime.screening.screener import Policy

    files = [
        each for each in expand(paths, is_capture_name) if overlay is None or not each.name.endswith(".overlay.jpg")
    ]
    if not files:
        fail("there are no photographs in " + ", ".join(map(str, paths)))
    policy = Policy(thresholds=thresholds_of(threshold), ignore_quality=ignore_quality)
    workers = workers_for(len(files))
    pipeline = open_pipeline(bundle, engine, workers)
    profile = None
    try:
        policy.thresholds_for(pipeline.screener.manifest)
        if calibration:
            from edge_runtime.colour import load_calibration

            profile = load_calibration(calibration, pipeline.screener.manifest)
        if overlay:
            overlay.mkdir(parents=True, exist_ok=True)
    except (ValueError, OSError) as error:
        fail(error)
    camera, drawings = Camera(None, policy, profile), overlay_paths(files, overlay) if overlay else {}

    named = set(paths)

    def work(path: Path) -> list[Record]:
        records = []
        for capture in captures_in(path, pipeline.field_pixels, may_be_none=path not in named):
            result = pipeline.process(capture, camera)
            records.append(result.record)
            if overlay:
                save_overlay(capture, result, drawings[path])
        return records

    records, unscreened = [], False
    try:
        for record in chain.from_iterable(with_progress(in_order(work, files, workers), len(files))):
            unscreened |= record["outcome"] in ("rejected", "failed")
            if as_json:
                print(json.dumps(record), flush=True)
            else:
                records.append(record)
    except BrokenPipeError:
        raise  # typer ends quietly, as `| head` expects
    except OSError as error:
        fail(error, 1)
    if not as_json:
        from edge_runtime.cli.records import print_records

        print_records(records)
    raise typer.Exit(int(unscreened))
