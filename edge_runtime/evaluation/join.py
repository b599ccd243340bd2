"""Pairs each row of the labels with one file, or says why it cannot. Nothing doubtful is guessed."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edge_runtime.evaluation.labels import Labels

PROBLEMS = {
    "no_file_name": "the row has no file name",
    "no_label": "the row has no label",
    "not_found": "no photograph or result has this name",
    "other_folder": "this name is found only in another folder; use --ignore-folders if it is the same photograph",
    "ambiguous": "several different photographs or results have this name",
    "duplicate_row": "an earlier row says the same of this photograph, which counts once",
    "conflicting_rows": "several rows fit this photograph, and they differ",
}

MAX_DEPTH = 32  # of a path; the folders above it are not compared

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Join:
    pairs: dict[int, int]  # the index of a row, and that of its file
    problems: dict[int, str]  # the index of every other row, and a key of PROBLEMS


def _parts(name: str) -> Parts:
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))[-MAX_DEPTH:] or ("",)


def _folded(name: str) -> Parts:
    return _parts(name.casefold())


class FileIndex:
    """Finds files by the end of their path, in any letter case, with or without the extension."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._whole: dict[Parts, list[int]] = defaultdict(list)
        self._endings: dict[Parts, list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            *folders, file = _folded(name)
            for spelling in {file, re.sub(r"(?<=.)\.[a-z]\w{1,3}$", "", file)}:
                parts = (*folders, spelling)
                self._whole[parts].append(index)
                for start in range(len(parts)):
                    self._endings[parts[start:]].append(index)

    def find(self, name: str, *, ignore_folders: bool) -> list[int]:
        """The files whose path is `name`, ends with it, or is its ending. With `ignore_folders`, the likest paths."""
        parts = _folded(name)
        shorter = self._endings if ignore_folders else self._whole
        found = self._whole.get(parts) or self._endings.get(parts)
        found = found or next(filter(None, (shorter.get(parts[start:]) for start in range(1, len(parts)))), [])
        if 1 < len(found) <= 16:  # names that differ only in letter case
            exact = _parts(name)
            if len({_folded(self._names[index]) for index in found}) == 1:
                return [index for index in found if _parts(self._names[index])[-len(exact) :] == exact] or found
        return found


def join(labels: Labels, find: Callable[[str, bool], Sequence[int]], *, ignore_folders: bool) -> Join:
    """`find(name, ignore_folders)` gives the different files that a name could mean."""
    values = np.nan_to_num(labels.values(), nan=-1)
    labelled = np.any([~np.isnan(each.truth) for each in labels.findings.values()], axis=0)
    claims: dict[int, list[int]] = defaultdict(list)
    problems = {}
    for index, row in enumerate(labels.rows):
        if not row.file or not labelled[index]:
            problems[index] = "no_label" if row.file else "no_file_name"
        elif len(found := find(row.file, ignore_folders)) == 1:
            claims[found[0]].append(index)
        else:
            problems[index] = "ambiguous" if found else "other_folder" if find(row.file, True) else "not_found"

    def statement(index: int) -> tuple[object, ...]:
        row = labels.rows[index]
        return _folded(row.file), row.patient, row.eye, row.camera, *values[index]

    pairs = {}
    for file, (first, *others) in claims.items():
        if all(statement(other) == statement(first) for other in others):
            pairs[first] = file
            problems.update(dict.fromkeys(others, "duplicate_row"))
        else:
            problems.update(dict.fromkeys([first, *others], "conflicting_rows"))
    return Join(dict(sorted(pairs.items())), dict(sorted(problems.items())))
