"""`fundus-edge bench`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import BundleOption, EngineOption, JsonOption, fail, open_pipeline


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(exists=True, metavar="[PATH...]", help="Photographs; else the demo's, at 12 MP."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Screenings of each photograph.")] = 15,
    as_json: JsonOption = False,
    bundle: BundleOption = None,
    engine: EngineOption = None,
) -> None:
    """Measure how many milliseconds of CPU each stage of screening takes on this device.

    Examples:

    fundus-edge bench

    fundus-edge bench photographs/ --engine onnxruntime
    """
    import cv2
    import simplejpeg
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from edge_runtime.batch import expand
    from edge_runtime.capture.errors import Rejected
    from edge_runtime.cli.records import printable
    from edge_runtime.demo import PHOTOGRAPH
    from edge_runtime.timing import stage_times

    cv2.setNumThreads(1)
    pipeline, times = open_pipeline(bundle, engine), {}
    if not paths:
        enlarged = cv2.resize(
            simplejpeg.decode_jpeg(PHOTOGRAPH.read_bytes(), "BGR"), (3464, 3464), interpolation=cv2.INTER_CUBIC
        )
        times["demo, 12 MP"] = stage_times(
            pipeline, cv2.imencode(".jpg", enlarged, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes(), rounds
        )
    for path in expand(paths or ()):
        try:
            times[str(path)] = stage_times(pipeline, path.read_bytes(), rounds)
        except Rejected as rejection:
            fail(f"{path}: {rejection.detail}")
    if not times:
        fail("there are no photographs to measure")
    if as_json:
        print(json.dumps(times))
        return
    stages = list(next(iter(times.values())))
    title = f"CPU ms, median of {rounds}; {pipeline.screener.manifest.id} on {pipeline.engine}"
    table = Table("Photograph", *stages, title=title, box=box.SIMPLE_HEAD, collapse_padding=True)
    for name, each in times.items():
        table.add_row(Text(printable(Path(name).name), overflow="fold"), *(f"{each[stage]:.1f}" for stage in stages))
    Console().print(table)
