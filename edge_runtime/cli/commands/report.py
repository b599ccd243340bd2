"""`fundus-edge report`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import BundleOption, EngineOption, fail, open_pipeline
from edge_runtime.cli.state import StateOption, opened_state


def command(
    visit: Annotated[str | None, typer.Argument(help="The start of a visit's id. By default the latest.")] = None,
    patient: Annotated[str | None, typer.Option(metavar="ID", help="This patient's latest visit.")] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, metavar="FILE", help="By default visit-<id>.html, here.")
    ] = None,
    state: StateOption = None,
    bundle: BundleOption = None,
    engine: EngineOption = None,
) -> None:
    """Write a visit's printable one-page report, with both eyes' overlays, and print its path.

    Examples:

    fundus-edge report --patient 4711 --output report.html

    fundus-edge report 3fa85f64 --state /var/lib/fundus-edge
    """
    from edge_runtime.daemon.report import visit_report
    from edge_runtime.ledger.ledger import Ledger

    if visit and patient:
        fail("give a visit or --patient, not both.")
    with opened_state(state) as folder:
        ledger = Ledger(folder, write=False)
        if visit:
            found = ledger.visits.starting_with(visit.lower())
        else:
            found = ledger.visits.of_patient(patient.strip())[:1] if patient else list(ledger.visits.latest(1))
        if len(found) != 1:
            problem = "several visits start like that" if found else "there is no such visit"
            fail(f"{problem}. `fundus-edge results --visits` lists them; a visit needs a known patient.")
        page = visit_report(ledger, open_pipeline(bundle, engine), found[0])
    output = output or Path(f"visit-{found[0]['id'][:8]}.html")
    os.umask(0o077)
    try:
        output.write_text(page, "utf-8")
    except OSError as error:
        fail(error, 1)
    typer.echo(output)
