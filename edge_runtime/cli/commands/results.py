"""`fundus-edge results`."""

import json
import sys
from typing import Annotated

import typer

from edge_runtime.cli.options import JsonOption, fail
from edge_runtime.cli.state import StateOption, opened_state

PAGE = 30


def command(
    state: StateOption = None,
    as_json: JsonOption = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")] = False,
    last: Annotated[int | None, typer.Option(min=1, max=10**6, metavar="N", help="Only the latest N.")] = None,
    visits: Annotated[bool, typer.Option("--visits", help="Visits instead of captures.")] = False,
) -> None:
    """Print the stored results, also while the daemon runs.

    The table shows the latest 30. --json and --csv print every record, one a line, oldest first.

    Examples:

    fundus-edge results --state /var/lib/fundus-edge

    fundus-edge results --visits --last 5 --json

    fundus-edge results --csv > results.csv
    """
    from edge_runtime.ledger.ledger import Ledger

    if as_json and as_csv:
        fail("give --json or --csv, not both.")
    with opened_state(state) as folder:
        ledger = Ledger(folder, write=False)
        if as_json:
            lines = map(json.dumps, ledger.visits.latest(last)) if visits else ledger.captures.lines(last)
            sys.stdout.writelines(f"{line}\n" for line in lines)
            return
        if as_csv:
            from edge_runtime.cli.spreadsheet import write_captures, write_visits

            # Excel needs the mark to read UTF-8.
            with open(
                sys.stdout.fileno(), "w", encoding="utf-8-sig", errors="replace", newline="", closefd=False
            ) as file:
                if visits:
                    write_visits(ledger.visits.latest(last), file)
                else:
                    write_captures(map(json.loads, ledger.captures.lines(last)), ledger.captures.finding_names(), file)
            return
        from edge_runtime.cli.stored import print_captures, print_visits

        if visits:
            print_visits(ledger.visits.latest(last or PAGE))
        else:
            print_captures(map(json.loads, ledger.captures.lines(last or PAGE)))
