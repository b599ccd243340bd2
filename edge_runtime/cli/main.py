"""Puts the commands together."""

import typer

from edge_runtime.cli import commands
from edge_runtime.cli.discovery import VersionOption, add_commands

EXAMPLES = """Examples:

fundus-edge demo

fundus-edge screen photographs/ --overlay overlays/

fundus-edge run --watch /srv/camera --state /var/lib/fundus-edge
"""

# A traceback with local variables could show a patient's name.
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, epilog=EXAMPLES)


@app.callback()
def _root(version: VersionOption = False) -> None:
    """Screens fundus photographs for glaucoma, retinopathy and macular disease, beside the camera."""


add_commands(app, commands)
