"""Puts the commands together."""

import typer

from converters.cli import commands
from edge_runtime.cli.discovery import VersionOption, add_commands

EXAMPLES = """Examples:

fundus-convert init recipe.toml --checkpoint glaucoma.pt --architecture resnet50

fundus-convert build recipe.toml --photographs photographs/ --output clinic.bundle

fundus-convert export clinic.bundle --format openvino --output ir/
"""

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, epilog=EXAMPLES)


@app.callback()
def _root(version: VersionOption = False) -> None:
    """Turns trained checkpoints into one quantised, checked bundle for fundus-edge."""


add_commands(app, commands)
