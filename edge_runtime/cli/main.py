"""Puts the commands together."""

import importlib
import pkgutil
from typing import Annotated

import typer

from edge_runtime import __version__
from edge_runtime.cli import commands

EXAMPLES = """Examples:

fundus-edge demo

fundus-edge screen photographs/ --overlay overlays/

fundus-edge run --watch /srv/camera --state /var/lib/fundus-edge
"""


def print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fundus-edge {__version__}")
        raise typer.Exit


VersionOption = Annotated[
    bool, typer.Option("--version", callback=print_version, is_eager=True, help="Show the version.")
]

# A traceback with local variables could show a patient's name.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, epilog=EXAMPLES)


@app.callback()
def _root(version: VersionOption = False) -> None:
    """Screens fundus photographs for glaucoma, retinopathy and macular disease, beside the camera."""


for _module in pkgutil.iter_modules(commands.__path__):
    _command = importlib.import_module(f"{commands.__name__}.{_module.name}").command
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_module.name)
    else:
        app.command(_module.name)(_command)
