"""The photographs that a conversion calibrates on, and those, kept apart, that judge it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from converters.errors import ConversionError
from edge_runtime.batch import expand
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import read_file
from edge_runtime.evaluation.errors import StudyError
from edge_runtime.evaluation.join import FileIndex, join
from edge_runtime.evaluation.labels import Scale, read_labels
from edge_runtime.screening.pyramid import Pixels

MOST_FOR_CALIBRATION = 64
FEWEST_FOR_CALIBRATION = 16
MOST_FOR_GATE = 1000


@dataclass(frozen=True)
class Photographs:
    calibration: Sequence[Path]
    gate: Sequence[Path]
    field_pixels: int
    left_out: int  # unreadable files, and repeats of a picture
    truth: Mapping[str, Mapping[Path, bool]] = field(default_factory=dict)  # by finding

    def pixels(self, path: Path) -> Pixels:
        """Decoded each time, so that memory does not grow with their number."""
        content = read_file(path, path.name, self.field_pixels).content
        if not isinstance(content, Photograph):
            raise ConversionError(f"{path} changed during the conversion")
        return content.pixels


def choose_photographs(
    manifest: Manifest, folder: Path, gate_folder: Path | None, labels: Path | None, fewest_for_gate: int
) -> Photographs:
    """With `fewest_for_gate` 0 nothing is to be quantised, and any one photograph will do."""
    files, seen = expand([folder]), set[str]()
    most = MOST_FOR_CALIBRATION + (0 if gate_folder else MOST_FOR_GATE)
    usable, left_out = _distinct(files, most, seen, manifest.field_pixels)
    if gate_folder:
        files = expand([gate_folder])
        gate, repeated = _distinct(files, MOST_FOR_GATE, seen, manifest.field_pixels)
        calibration, left_out = usable, left_out + repeated
    elif fewest_for_gate:
        cut = min(max(len(usable) - fewest_for_gate, FEWEST_FOR_CALIBRATION), MOST_FOR_CALIBRATION)
        calibration, gate = usable[:cut], usable[cut:]
    else:
        calibration, gate = usable[:MOST_FOR_CALIBRATION], usable
    if not calibration or not (gate or fewest_for_gate):
        raise ConversionError(f"{gate_folder if calibration else folder} has no photograph that can be read and is new")
    if fewest_for_gate and (len(calibration) < FEWEST_FOR_CALIBRATION or len(gate) < fewest_for_gate):
        raise ConversionError(
            f"INT8 needs {FEWEST_FOR_CALIBRATION} photographs to calibrate on, and {fewest_for_gate} others for the "
            f"parity gate to mean anything; there are {len(calibration)} and {len(gate)}, not counting {left_out} "
            "unreadable or repeated. Add photographs, or keep the models in float with --float."
        )
    truth = _read_truth(labels, manifest, files, gate) if labels else {}
    return Photographs(calibration, gate, manifest.field_pixels, left_out, truth)


def _distinct(files: Sequence[Path], most: int, seen: set[str], field_pixels: int) -> tuple[list[Path], int]:
    """Shuffled, always alike, as folders tend to be sorted by disease or by camera. Also counts those left out."""
    usable: list[Path] = []
    left_out = 0
    for index in np.random.default_rng(0).permutation(len(files)):
        if len(usable) == most:
            break
        try:
            capture = read_file(files[index], files[index].name, field_pixels)
        except OSError as error:
            raise ConversionError(f"{files[index]} cannot be read: {error.strerror}") from error
        if isinstance(capture.content, Photograph) and capture.digest not in seen:
            seen.add(capture.digest)
            usable.append(files[index])
        else:
            left_out += 1
    return usable, left_out


def _read_truth(
    path: Path, manifest: Manifest, files: Sequence[Path], gate: Sequence[Path]
) -> dict[str, dict[Path, bool]]:
    scales = {
        name: Scale(len(finding.grades), finding.referable_grade) if finding.grades else None
        for name, finding in manifest.findings.items()
    }
    try:
        labels = read_labels(path, scales)
    except StudyError as error:
        raise ConversionError(str(error)) from error
    index = FileIndex([str(file) for file in files])
    pairs = join(labels, lambda name, loosely: index.find(name, ignore_folders=loosely), ignore_folders=False).pairs
    gated = set(gate)
    rows = {files[file]: row for row, file in pairs.items() if files[file] in gated}
    if not rows:
        raise ConversionError(f"no row of {path} names a photograph of the parity gate")
    return {
        name: {file: bool(column.truth[row]) for file, row in rows.items() if not np.isnan(column.truth[row])}
        for name, column in labels.findings.items()
    }
