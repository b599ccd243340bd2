"""What `fundus-edge` and `fundus-convert` have in common: a version, and commands that are found by file."""

import importlib
import pkgutil
from types import ModuleType
from typing import Annotated

import typer

from edge_runtime import __version__


def print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"fundus-edge {__version__}")
        raise typer.Exit


VersionOption = Annotated[
    bool, typer.Option("--version", callback=print_version, is_eager=True, help="Show the version.")
]


def add_commands(app: typer.Typer, package: ModuleType) -> None:
    """Each module of the package defines `command`: a function, or a Typer of subcommands."""
    for module in pkgutil.iter_modules(package.__path__):
        command = importlib.import_module(f"{package.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        else:
            app.command(module.name.replace("_", "-"))(command)
