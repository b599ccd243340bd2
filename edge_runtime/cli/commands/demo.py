"""`fundus-edge demo`."""

from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import fail, open_pipeline


def command(
    output: Annotated[
        Path | None,
        typer.Option(file_okay=False, metavar="DIR", help="An empty folder to play in. By default a temporary one."),
    ] = None,
) -> None:
    """Play a pretend camera against the real daemon, and leave the overlays and a report.

    Examples:

    fundus-edge demo

    fundus-edge demo --output demo/
    """
    import tempfile

    import simplejpeg

    from edge_runtime.daemon.report import stored_overlay, visit_report
    from edge_runtime.demo import CREDIT
    from edge_runtime.demo.play import Demo, DemoError
    from edge_runtime.ledger.ledger import Ledger
    from edge_runtime.record import DISCLAIMER

    folder = output or Path(tempfile.mkdtemp(prefix="fundus-edge-demo-"))
    try:
        if folder.exists() and any(folder.iterdir()):
            fail(f"{folder} is not empty. Give an empty or a new folder.")
        (folder / "overlays").mkdir(parents=True)
        typer.echo(f"Starting the daemon on {folder / 'camera'}")
        demo = Demo(folder, typer.echo)
        records = demo.play()
    except (DemoError, OSError) as error:
        fail(error, 1)

    ledger, pipeline = Ledger(demo.state, write=False), open_pipeline(None, None)
    for scene, record in records.items():
        if (pixels := stored_overlay(ledger, pipeline, record)) is not None:
            (folder / "overlays" / f"{scene}.jpg").write_bytes(simplejpeg.encode_jpeg(pixels, 90))
    visit = next(ledger.visits.latest(1))
    (folder / "report.html").write_text(visit_report(ledger, pipeline, visit), "utf-8")
    typer.echo(
        f"\nThe visit of patient {visit['patient']}: {visit['outcome'].replace('_', ' ')}.\n\n"
        f"Overlays  {folder / 'overlays'}\n"
        f"Report    {folder / 'report.html'}\n"
        f"Results   fundus-edge results --state {demo.state.root}\n\n"
        f"{CREDIT}\n{DISCLAIMER}"
    )
