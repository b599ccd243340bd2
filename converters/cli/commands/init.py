"""fundus-convert init"""

import os
import re
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from converters.recipes import one_model_recipe, system_recipe
from edge_runtime.cli.options import fail


class System(str, Enum):
    a = "a"
    b = "b"
    c = "c"


def command(
    recipe: Annotated[Path, typer.Argument(dir_okay=False, help="The file to write.")] = Path("recipe.toml"),
    checkpoint: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, metavar="FILE")] = None,
    architecture: Annotated[
        str | None, typer.Option(metavar="NAME", help="A torchvision or timm name, or module:factory.")
    ] = None,
    finding: Annotated[str, typer.Option(metavar="NAME", help="The finding to replace or add.")] = "glaucoma",
    system: Annotated[
        System | None,
        typer.Option(case_sensitive=False, help="A published system: a VGG-19, b three DenseNets, c a vote of three."),
    ] = None,
) -> None:
    """Write a commented recipe to start from.

    Examples:

    fundus-convert init recipe.toml --checkpoint glaucoma.pt --architecture resnet50

    fundus-convert init recipe.toml --system b
    """
    if system and (checkpoint or architecture):
        fail("a published system names its own checkpoints; change them in the recipe")
    if not re.fullmatch(r"[a-z0-9][a-z0-9_]*", finding := finding.lower()):
        fail("--finding takes letters, digits and underscores, as in glaucoma")
    relative = os.path.relpath(checkpoint, recipe.parent) if checkpoint else "checkpoint.pt"
    try:
        with recipe.open("x", encoding="utf-8") as file:
            file.write(system_recipe(system.value) if system else one_model_recipe(relative, architecture, finding))
    except OSError as error:
        fail(f"{recipe} cannot be made: {error.strerror}")
    typer.echo(f"Wrote {recipe}. Check it against your training code, then run:")
    typer.echo(f"  fundus-convert build {recipe} --photographs DIR --output clinic.bundle")
