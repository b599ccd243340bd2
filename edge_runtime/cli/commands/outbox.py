"""`fundus-edge outbox`."""

from typing import Annotated

import typer

from edge_runtime.cli.state import StateOption, opened_state


def command(
    state: StateOption = None,
    retry: Annotated[bool, typer.Option("--retry", help="Queue the messages that were set aside again.")] = False,
) -> None:
    """Show what each sink is still owed, and why messages were set aside.

    Examples:

    fundus-edge outbox

    fundus-edge outbox --retry
    """
    from edge_runtime.ledger.ledger import Ledger

    with opened_state(state) as folder:
        outbox = Ledger(folder, write=retry).outbox
        if retry:
            typer.echo(f"{outbox.retry_set_aside()} message(s) wait again.")
        for sink, depth in outbox.depths().items():
            typer.echo(f"{sink}: {depth.waiting} waiting, {depth.set_aside} set aside")
            for kind, message, error in outbox.set_aside(sink):
                typer.echo(f"  {kind} {message[:12]}: {error}")
