"""Reads the settings file, lays the command line over it, and explains mistakes."""

import difflib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import tomli
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from edge_runtime.settings.base import SettingsError
from edge_runtime.settings.model import Settings

_FIXES = {
    "missing": "this key is needed",
    "string_pattern_mismatch": "use up to 63 letters, digits, dots, hyphens and underscores",
    "tuple_type": 'write a list, as in ["one", "two"]',
    "path_type": "write a path in quotes",
    "dict_type": "write a table with a name, as in [cameras.room-1]",
    "model_type": "write it as a table, under a heading in single square brackets",
}


def load_settings(
    file: Path | None = None, watch: Sequence[Path] = (), state: Path | None = None, mqtt: str | None = None
) -> Settings:
    """Each folder in `watch` adds a camera. Raises SettingsError."""
    values = _read(file) if file else {}
    if state:
        values["state"] = state.absolute()
    if mqtt and isinstance(values.setdefault("mqtt", {}), dict):
        values["mqtt"]["url"] = mqtt
    if isinstance(values.setdefault("cameras", {}), dict):
        for number, folder in enumerate(watch, 1):
            name = "camera" if number == 1 else f"camera-{number}"
            values["cameras"][name] = {**values["cameras"].get(name, {}), "folder": folder.absolute()}
    try:
        return Settings.model_validate(values, context={"folder": file.parent if file else Path()})
    except ValidationError as error:
        lines = [_explain(each) for each in error.errors()]
        raise SettingsError("\n".join(f"{file}: {line}" if file else line for line in lines)) from None


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomli.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{file} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(
            f"{file} is not valid TOML: {error}. Text goes in straight quotes, and text with \\ in single ones."
        ) from None


def _explain(error: ErrorDetails) -> str:
    """The value is never repeated: it could be a password under the wrong key."""
    place = [str(part) for part in error["loc"] if "[" not in str(part)]
    if error["type"] == "extra_forbidden":
        known = _keys(place[:-1])
        close = difflib.get_close_matches(place[-1].lower(), known, 1)
        fix = f"there is no such key; {f'did you mean {close[0]}?' if close else 'use one of ' + ', '.join(known)}"
    else:
        fix = _FIXES.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{'.'.join(place)}: {fix}" if place else fix


def _keys(place: Sequence[str]) -> list[str]:
    table: type[BaseModel] = Settings
    for part in place:
        if field := table.model_fields.get(part):  # else it is a name, such as a camera's
            kinds: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
            table = next((each for each in kinds if BaseModel in getattr(each, "__mro__", ())), table)
    return list(table.model_fields)
