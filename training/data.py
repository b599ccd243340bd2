"""The labelled photographs under FUNDUS_DATA, as listed in its photographs.csv."""

import csv
import json
import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from edge_runtime.capture.decode import decode
from edge_runtime.screening.field import Field, find_field
from edge_runtime.screening.pyramid import Pixels, Pyramid

UNKNOWN = math.nan
FIELD_PIXELS = 512


def data_folder() -> Path:
    if "FUNDUS_DATA" not in os.environ:
        raise SystemExit("Set FUNDUS_DATA to the folder that holds photographs.csv; see docs/training.md.")
    return Path(os.environ["FUNDUS_DATA"])


@dataclass(frozen=True)
class Landmarks:
    """In pixels of the file. The fovea is NaN where it is unknown."""

    disc: tuple[float, float]
    diameter: float
    fovea: tuple[float, float] = (UNKNOWN, UNKNOWN)


@dataclass(frozen=True, eq=False)
class Example:
    row: dict[str, str]

    @property
    def file(self) -> str:
        return self.row["file"]

    @property
    def source(self) -> str:
        return self.row["source"]

    @property
    def is_full_field(self) -> bool:
        return self.row["framing"] == "full"

    def label(self, column: str) -> float:
        return float(self.row[column] or UNKNOWN)

    def picture(self) -> Pyramid:
        return Pyramid(decode((data_folder() / self.file).read_bytes(), FIELD_PIXELS).pixels)

    def mask(self, column: str) -> Pixels | None:
        return cv2.imread(str(data_folder() / self.row[column]), cv2.IMREAD_GRAYSCALE) if self.row[column] else None

    @cached_property
    def field(self) -> Field:
        return find_field(self.picture())

    @cached_property
    def given_landmarks(self) -> Landmarks | None:
        """What the data set's own centres and masks say."""
        centre, diameter = (self.label("disc_x"), self.label("disc_y")), UNKNOWN
        if (mask := self.mask("mask")) is not None:
            moments = cv2.moments(mask, binaryImage=True)
            diameter = 2 * math.sqrt(moments["m00"] / math.pi)
            if math.isnan(centre[0]):
                centre = (moments["m10"] / moments["m00"] + 0.5, moments["m01"] / moments["m00"] + 0.5)
        if math.isnan(centre[0]):
            return None
        return Landmarks(centre, diameter, (self.label("fovea_x"), self.label("fovea_y")))

    @property
    def macular_disease(self) -> float:
        if self.row["oedema_risk"]:
            return float(self.row["oedema_risk"] == "2")
        return float(np.maximum(self.label("macular_oedema"), self.label("macular_degeneration")))


def examples(split: str | None = None, without: Collection[str] = ()) -> list[Example]:
    with (data_folder() / "photographs.csv").open(newline="") as table:
        rows = list(csv.DictReader(table))
    # The lesion outlines are of the same camera, and partly of the same eyes, as their parent source.
    left_out = {*without, *(f"{source}_lesions" for source in without)}
    return [Example(row) for row in rows if split in (None, row["split"]) and row["source"] not in left_out]


def save_landmarks(path: Path, landmarks: dict[str, Landmarks]) -> None:
    path.write_text(json.dumps({file: [each.disc, each.diameter, each.fovea] for file, each in landmarks.items()}))


def load_landmarks(path: Path) -> dict[str, Landmarks]:
    stored = json.loads(path.read_text())
    return {file: Landmarks(tuple(disc), diameter, tuple(fovea)) for file, (disc, diameter, fovea) in stored.items()}
