"""What all tables of the settings share."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo

NAME_CHARACTERS = "A-Za-z0-9._-"


class SettingsError(Exception):
    """A mistake in the settings, with its key and its fix."""


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, allow_inf_nan=False)


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return (Path(info.context["folder"] if info.context else "") / path.expanduser()).absolute()


FilePath = Annotated[Path, AfterValidator(beside_the_file)]
# Names go into topics, labels and paths.
Name = Annotated[str, Field(pattern=f"^[A-Za-z0-9][{NAME_CHARACTERS}]{{0,62}}$")]
Port = Annotated[int, Field(ge=0, le=65535)]
