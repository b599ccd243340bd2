"""What the commands that work on a state folder share."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cli.options import fail
from edge_runtime.ledger.state import StateError, StateFolder, default_state

ConfigOption = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, metavar="FILE", help="The settings, in TOML.", show_default=False),
]
StateOption = Annotated[
    Path | None,
    typer.Option(
        file_okay=False,
        metavar="DIR",
        envvar="FUNDUS_STATE",
        help="The daemon's own folder. By default ~/.local/state/fundus-edge.",
    ),
]
WatchOption = Annotated[
    list[Path] | None,
    typer.Option(exists=True, file_okay=False, metavar="DIR", help="A camera's folder. Repeat it for more cameras."),
]
MqttOption = Annotated[str | None, typer.Option(metavar="URL", help="The broker, as mqtts://host or mqtt://localhost.")]


@contextmanager
def opened_state(folder: Path | None) -> Iterator[StateFolder]:
    """Ends the command with a message if the folder or its ledger cannot be used."""
    state = StateFolder(folder or default_state())
    try:
        yield state
    except StateError as error:
        fail(error)
    except PermissionError:
        fail(f"{state.root} is closed to this user. Run the command as the user that the daemon runs as.")
    except sqlite3.Error as error:
        fail(f"The ledger in {state.root} cannot be used: {error}.", 1)
