"""Draws what was found on a photograph: the field, disc, cup, macula, evidence and verdict."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import Capture
from edge_runtime.pipeline import Result
from edge_runtime.record import FindingRecord, Record
from edge_runtime.screening.field import Field
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.screener import Screening
from edge_runtime.screening.signals import Map
from edge_runtime.screening.views import Window, field_mask, warp

SIZE = 720
_LINE = 26
_WHITE, _GREY, _PANEL = (240, 240, 240), (150, 150, 150), (24, 24, 28)
_DISC, _CUP, _MACULA, _EVIDENCE = (90, 255, 130), (70, 150, 255), (110, 235, 255), (255, 90, 255)
_OUTCOMES = {"refer": (255, 95, 85), "no_referral": (110, 220, 130), "retake": (255, 205, 70)}
_CIRCLE = np.array([(math.cos(turn), math.sin(turn)) for turn in np.linspace(0, 2 * math.pi, 72, endpoint=False)])

Colour = tuple[int, int, int]


def draw_overlay(photograph: Photograph, result: Result) -> Pixels:
    """RGB pixels, SIZE wide. They name no patient."""
    picture, screening = Pyramid(photograph.pixels), result.screening
    if screening is None or screening.outcome == "rejected":
        half = max(picture.width, picture.height) / 2
        canvas = warp(picture, Window(picture.width / 2, picture.height / 2, half, half), SIZE)
    else:
        window = Window.around(screening.field.x, screening.field.y, 2.06 * screening.field.radius, screening.field)
        canvas = warp(picture, window, SIZE)
        _draw_anatomy(canvas, window, screening)
    return np.vstack([canvas, _verdict(result.record)])


def overlay_paths(files: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """A name in `folder` for each file. Cameras reuse names, so a repeated one gets a number."""
    seen: Counter[str] = Counter()
    paths = {}
    for file in dict.fromkeys(files):
        seen[file.name.casefold()] += 1
        repeat = seen[file.name.casefold()]
        paths[file] = folder / f"{file.name}{f'~{repeat}' if repeat > 1 else ''}.overlay.jpg"
    return paths


def save_overlay(capture: Capture, result: Result, path: Path) -> None:
    """Writes nothing for a file that holds no picture."""
    if isinstance(capture.content, Photograph):
        path.write_bytes(simplejpeg.encode_jpeg(draw_overlay(capture.content, result), 90))


def _draw_anatomy(canvas: Pixels, window: Window, screening: Screening) -> None:
    def trace(points: Pixels, colour: Colour, thickness: int = 2) -> None:
        corners = np.rint((window.from_picture(points) * SIZE - 0.5) * 16).astype(np.int32)
        cv2.polylines(canvas, [corners], True, colour, thickness, cv2.LINE_AA, shift=4)

    def circle(x: float, y: float, radius: float) -> Pixels:
        return Window.around(x, y, 2 * radius, screening.field).to_picture((_CIRCLE + 1) / 2)

    trace(screening.field.outline, _WHITE, 1)
    for finding in screening.findings.values():
        if finding.evidence is not None and finding.gradable:
            for patch in _strongest_patches(finding.evidence, screening.field):
                trace(patch, _EVIDENCE, 1)
    anatomy = screening.anatomy
    disc, fovea, cupping = anatomy.disc, anatomy.fovea, anatomy.cupping
    if fovea.found:
        trace(circle(fovea.x, fovea.y, anatomy.macula_radius), _MACULA, 1)
        trace(circle(fovea.x, fovea.y, anatomy.diameter / 16), _MACULA)
    if disc.found:
        trace(cupping.disc_outline if cupping else circle(disc.x, disc.y, anatomy.diameter / 2), _DISC)
        if cupping and len(cupping.cup_outline) and not screening.quality.blocks["disc"]:
            trace(cupping.cup_outline, _CUP)


def _strongest_patches(evidence: Map, field: Field) -> list[Pixels]:
    size = 160
    smooth = cv2.resize(evidence.values, (size, size), interpolation=cv2.INTER_CUBIC)
    smooth *= field_mask(field, evidence.window, size) > 0
    strong = smooth > max(0.5 * smooth.max(), np.quantile(smooth, 0.88))
    contours, _ = cv2.findContours(strong.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_TC89_L1)
    return [evidence.window.to_picture((contour[:, 0] + 0.5) / size) for contour in contours]


def _verdict(record: Record) -> Pixels:
    lines = [_finding_line(name, finding) for name, finding in record["findings"].items()]
    if record["reasons"]:
        lines.append((", ".join(record["reasons"]).replace("_", " "), _OUTCOMES["retake"]))
    panel = np.full((_LINE * (max(len(lines), 4) + 2), SIZE, 3), _PANEL, np.uint8)

    def write(text: str, x: int, line: float, colour: Colour, scale: float = 0.55) -> None:
        cv2.putText(panel, text, (x, round(_LINE * line)), cv2.FONT_HERSHEY_SIMPLEX, scale, colour, 1, cv2.LINE_AA)

    write(record["outcome"].replace("_", " ").upper(), 16, 1.2, _OUTCOMES.get(record["outcome"], _WHITE), 0.9)
    vcdr = (record["anatomy"] or {}).get("vcdr")
    facts = [f"{record['eye']} eye" if record["eye"] else "", f"cup/disc {vcdr:.2f}" if vcdr is not None else ""]
    write("   ".join(filter(None, facts)), 300, 1.2, _WHITE)
    for index, (text, colour) in enumerate(lines):
        write(text, 16, 2.4 + index, colour)
    for index, (name, colour) in enumerate(
        {"disc": _DISC, "cup": _CUP, "macula": _MACULA, "evidence": _EVIDENCE}.items()
    ):
        write(name, SIZE - 100, 1.2 + index * 0.9, colour, 0.5)
    return panel


def _finding_line(name: str, finding: FindingRecord) -> tuple[str, Colour]:
    if not finding["gradable"]:
        return f"{name}: not gradable", _GREY
    grade = "" if finding.get("grade") is None else f", grade {finding['grade']}"
    decision, colour = ("positive", _OUTCOMES["refer"]) if finding["positive"] else ("negative", _WHITE)
    return f"{name}: {decision}{grade} (score {finding['score']:.2f}, threshold {finding['threshold']:.2f})", colour
