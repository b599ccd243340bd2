"""`fundus-edge status`."""

import json
import time
from contextlib import suppress
from typing import Annotated

import typer

from edge_runtime.cli.options import JsonOption
from edge_runtime.cli.state import StateOption, opened_state


def command(
    state: StateOption = None,
    as_json: JsonOption = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep it current until Ctrl+C.")] = False,
) -> None:
    """Show how the daemon, its cameras and its deliveries stand.

    Exits with 1 if the daemon has a fault or is not running.

    Examples:

    fundus-edge status --state /var/lib/fundus-edge --watch

    fundus-edge status --json
    """
    from edge_runtime.daemon.status import read_status

    with opened_state(state) as folder, suppress(KeyboardInterrupt):
        shown = None
        while True:
            status = read_status(folder)
            if status != shown and as_json:
                print(json.dumps(status), flush=True)
            elif status != shown:
                from edge_runtime.cli.stored import print_status

                print_status(status, clear=watch)
            if not watch:
                raise typer.Exit(int(status["state"] in ("fault", "offline")))
            shown = status
            time.sleep(0.25)
