"""`fundus-edge assign`."""

import time
from typing import Annotated

import typer

from edge_runtime.cli.options import fail
from edge_runtime.cli.state import StateOption, opened_state


def command(
    capture: Annotated[str | None, typer.Argument(help="The capture's id, or its first 6 characters.")] = None,
    patient: Annotated[str | None, typer.Argument(help="The identifier of the patient it belongs to.")] = None,
    state: StateOption = None,
) -> None:
    """Give a held or wrongly filed capture to its patient, or list the held ones.

    The change is stored as a new record that corrects the old one, and goes upstream. Its id is printed.

    Examples:

    fundus-edge assign

    fundus-edge assign 9f2c41d07a55 4711
    """
    from edge_runtime.cli.stored import print_captures
    from edge_runtime.ledger.ledger import Ledger, Refused

    with opened_state(state) as folder:
        ledger = Ledger(folder, write=capture is not None)
        if capture is None:
            print_captures(entry.record for each in ledger.captures.held() if (entry := ledger.captures.get(each)))
            return
        if patient is None:
            fail("give the patient's identifier after the capture's id.")
        try:
            typer.echo(ledger.assign(capture, patient, time.time())["id"])
        except Refused as refusal:
            fail(refusal)
