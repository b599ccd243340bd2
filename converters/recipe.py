"""A recipe: a bundle's manifest in TOML, where each model also says which checkpoint it comes from."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli
from pydantic import BaseModel, BeforeValidator, Field, ValidationError
from pydantic_core import ErrorDetails

from converters.errors import ConversionError
from edge_runtime.bundles import manifest
from edge_runtime.bundles.manifest import Finding, Head, Model, Name, Rnfl, Spec, View

MAX_RECIPE_BYTES = 1024**2


def _for_each_channel(value: object) -> object:
    return (value,) * 3 if isinstance(value, int | float) else value


Mean = Annotated[float, Field(ge=0, le=1)]
Deviation = Annotated[float, Field(gt=0, le=2)]


class Network(Spec):
    """It is given `(pixels / 255 - mean) / std`, channels first."""

    checkpoint: Path
    architecture: str | None = None  # not needed for ONNX and torch.export, which hold their own
    arguments: dict[str, Any] = Field(default={})
    weights: str | None = None  # the part of the checkpoint to take, where it holds several networks
    # No defaults: the parity gate cannot see a wrong guess, as PyTorch would be given it too.
    mean: Annotated[tuple[Mean, Mean, Mean], BeforeValidator(_for_each_channel)]
    std: Annotated[tuple[Deviation, Deviation, Deviation], BeforeValidator(_for_each_channel)]
    channels: Literal["rgb", "bgr"] = "rgb"
    view: View
    heads: tuple[Head, ...] = Field(min_length=1)
    precision: Literal["int8", "float"] = "int8"  # the lowest that the converter may choose

    @property
    def model(self) -> Model:
        return Model(view=self.view, heads=self.heads)


class Demands(Spec):
    """What the parity gate asks of each engine."""

    agreement: float = Field(default=0.99, ge=0.9, le=1)
    auc_shift: float = Field(default=0.005, ge=0, le=0.1)


class Recipe(Spec):
    name: str
    version: int = 1
    description: str = ""
    base: str | None = None  # "reference", or a bundle's path
    base_findings: tuple[Name, ...] | None = None  # those to keep; all of them by default
    models: dict[Name, Network] = Field(min_length=1)
    anatomy: dict[str, Any] = Field(default={})  # these two are laid over the base's, key by key; false removes a key
    quality: dict[str, Any] = Field(default={})
    findings: dict[Name, Finding] = Field(default={})
    rnfl: Rnfl | None = None  # the base's by default
    colour_reference: dict[Name, tuple[float, ...]] | None = None
    parity: Demands = Demands()


def read_recipe(path: Path) -> Recipe:
    try:
        if path.stat().st_size > MAX_RECIPE_BYTES:
            raise ConversionError(f"{path} is too large to be a recipe; `fundus-convert init` writes one")
        values = tomli.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConversionError(f"{path} cannot be read: {error.strerror}") from error
    except UnicodeError as error:
        raise ConversionError(f"{path} is not UTF-8 text; save it again as UTF-8") from error
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise ConversionError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and text with \\ in single ones."
        ) from error
    with explained(str(path)):
        return Recipe.model_validate(values)


@contextmanager
def explained(subject: str) -> Iterator[None]:
    """Turns pydantic's complaints into lines that give the key and the fix."""
    try:
        yield
    except ValidationError as error:
        details = error.errors()
        # A list whose only entry is wrong is also reported as too short.
        causes = [
            each
            for each in details
            if not any(other["loc"][:-1][: len(each["loc"])] == each["loc"] for other in details if other is not each)
        ]
        lines = "".join(f"\n  {_explain(each)}" for each in causes or details)
        raise ConversionError(f"{subject} has mistakes:{lines}") from error


def _explain(error: ErrorDetails) -> str:
    place, fix = [str(part) for part in error["loc"] if part != "[key]"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        tables: list[Any] = [
            each for each in vars(manifest).values() if isinstance(each, type) and issubclass(each, BaseModel)
        ]
        keys = {key for table in (*tables, Recipe, Network, Demands) for key in table.model_fields}
        if place[-1] in keys:
            fix = "this key belongs under another heading"
        else:
            close = difflib.get_close_matches(place[-1].lower(), keys, 1)
            fix = "there is no such key" + (f"; did you mean {close[0]}?" if close else "")
    elif error["type"] == "missing":
        fix = "this is needed"
    elif error["type"] == "string_pattern_mismatch":
        shape = "<model>.<label>, in " if "\\." in fix else ""
        fix = f"'{error['input']}' must be {shape}small letters, digits and underscores"
    elif error["type"] == "tuple_type":
        fix = "write a list in square brackets"
    elif {"mean", "std"} & set(place) and error["type"] == "less_than_equal":
        fix = "give it for pixels from 0 to 1; divide a value for 0 to 255 by 255"
    return f"{'.'.join(place)}: {fix}" if place else fix
