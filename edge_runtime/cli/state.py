"""What the commands that work on a state folder share."""

import os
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
        help="The daemon's own folder. By default the service's for root, else ~/.local/state/fundus-edge.",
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
        with _as_its_owner(state.root):
            yield state
    except StateError as error:
        fail(error)
    except PermissionError:
        fail(f"{state.root} is closed to this user. Use sudo, or the user that the daemon runs as.")
    except sqlite3.Error as error:
        fail(f"The ledger in {state.root} cannot be used: {error}.", 1)


@contextmanager
def _as_its_owner(folder: Path) -> Iterator[None]:
    """Under sudo, files that the service must go on writing would otherwise become root's."""
    if os.geteuid() != 0 or not folder.is_dir() or (owner := folder.stat()).st_uid == 0:
        yield
        return
    group = os.getegid()
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
