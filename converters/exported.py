"""Reads a `torch.export` archive without its pickles, which `torch.export.load` would run."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from converters.errors import ConversionError

_KEPT = re.compile(
    r"archive_format|archive_version|byteorder|\.data/\w+|models/\w+\.json|data/(weights|constants)/[\w]+(\.json)?"
)
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|torchvision)\.\w+\.\w+|_operator\.(getitem|add|sub|mul|floordiv|mod|eq|ge|le)"
)
# PyTorch hands a symbolic size to eval().
_SIZE = re.compile(r"(Symbol\('[a-z]\d+'(, [a-z]+=(True|False))*\)|(Integer|Add|Mul|FloorDiv|Mod|Max|Min)\(|[-\d, )])*")


def is_exported(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith("/archive_format") for name in archive.namelist())


def read_exported(path: Path) -> nn.Module:
    cleaned = io.BytesIO()
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(cleaned, "w") as copy:
        for name in archive.namelist():
            inner = name.partition("/")[2]
            if inner.startswith("data/sample_inputs/"):
                copy.writestr(name, b"")
            elif _KEPT.fullmatch(inner) and inner.endswith(".json"):
                copy.writestr(name, json.dumps(json.loads(archive.read(name), object_hook=_checked)))
            elif _KEPT.fullmatch(inner):
                copy.writestr(name, archive.read(name))
    cleaned.seek(0)
    program = torch.export.load(cleaned)
    for node in program.graph.nodes:
        arguments = getattr(getattr(node.target, "_schema", None), "arguments", ())
        if any(
            each.name in ("train", "training") and value is True
            for each, value in zip(arguments, node.args, strict=False)
        ):
            raise ConversionError(f"{path} was exported in training mode; call model.eval() and export it again")
    return program.module().float()


def _checked(entry: dict[str, Any]) -> dict[str, Any]:
    if entry.get("use_pickle") or (
        "path_name" in entry and not re.fullmatch(r"(weight|tensor)_\d+", entry["path_name"])
    ):
        raise ConversionError("the exported program holds pickled objects, which are not loaded; give its state dict")
    for key, allowed in (("target", _OPERATOR), ("expr_str", _SIZE)):
        if key in entry and not allowed.fullmatch(entry[key]):
            raise ConversionError(
                f"the exported program uses {entry[key]!r:.80}, which is not loaded; give its state dict"
            )
    return entry | {"guards_code": []} if "guards_code" in entry else entry
