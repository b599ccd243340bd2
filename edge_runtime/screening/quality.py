"""The quality gate: whether this is a fundus photograph at all, and which of its regions can be graded."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from edge_runtime.bundles import manifest
from edge_runtime.screening.anatomy import Anatomy
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.signals import Map, Signals
from edge_runtime.screening.views import Window, field_mask, warp

Region = Literal["disc", "macula"]

_GRID, _MOTION_GRID = 32, 128
_TOO_DARK_FOR_COLOUR = 12
_INSET = 0.5  # of the shorter side; a camera's own field fills most of it
_CLIPPED = (245, 235, 0)  # red alone clips in most good photographs; with green gone too, the rim is lost
_CIRCLE = cv2.circle(np.zeros((_GRID, _GRID), np.uint8), (_GRID // 2, _GRID // 2), _GRID // 2 - 1, (255,), -1)


@dataclass(frozen=True)
class Quality:
    score: float
    blocks: dict[Region, tuple[str, ...]]  # the retake reasons that stand against each region


@dataclass(frozen=True)
class _Patch:
    """A circle of the picture on a coarse grid."""

    window: Window
    pixels: Pixels
    inside: Pixels  # 255 where the grid shows field within the circle

    @classmethod
    def of(cls, signals: Signals, window: Window) -> "_Patch":
        inside = field_mask(signals.field, window, _GRID) & _CIRCLE
        return cls(window, warp(signals.picture, window, _GRID), inside)

    @property
    def in_view(self) -> bool:
        return bool(self.inside.any())

    @property
    def colour(self) -> tuple[float, ...]:
        return tuple(cv2.mean(self.pixels, self.inside)[:3])

    def mean_of(self, laid_over: Map) -> float:
        rows, columns = np.nonzero(self.inside[1::2, 1::2])
        if not len(rows):
            return 0.0
        points = self.window.to_picture((np.column_stack([columns, rows]) * 2 + 1.5) / _GRID)
        shape = np.array(laid_over.values.shape[::-1])
        cells = np.clip((laid_over.window.from_picture(points) * shape).astype(int), 0, shape - 1)
        return float(laid_over.values[cells[:, 1], cells[:, 0]].mean())


def why_not_a_fundus(signals: Signals, anatomy: Anatomy, spec: manifest.Quality) -> str | None:
    """A sentence, if the picture is of a kind that a colour fundus model must not grade."""
    red, green, blue = _Patch.of(signals, Window.of_field(signals.field)).colour
    if max(red, green, blue) < _TOO_DARK_FOR_COLOUR:
        return None  # a blink or a failed flash, which calls for a retake
    if max(red, green, blue) < 1.04 * min(red, green, blue):
        return "The picture has no colour, as from an infrared, red-free or report export."
    if max(green, blue) > 1.4 * red:
        return "The picture is blue or green where a retina is red; its channels may be swapped."
    if not signals.field.has_edge and not anatomy.disc.found:
        return "The picture shows neither a round field nor an optic disc."
    if anatomy.disc.found and 2 * signals.field.radius < _INSET * min(signals.picture.width, signals.picture.height):
        return "The retina is only a small part of the picture, as on a report's page."
    if anatomy.disc.found and anatomy.diameter < spec.min_disc_size * 2 * signals.field.radius:
        return "The picture is from a wide-field camera, which the models cannot grade."
    if spec.not_a_fundus and signals.number(spec.not_a_fundus) >= 0.5:
        return "The picture does not look like a colour photograph of a retina."
    return None


def judge_quality(signals: Signals, anatomy: Anatomy, spec: manifest.Quality) -> Quality:
    field, disc_spot, fovea = signals.field, anatomy.disc, anatomy.fovea
    whole = _Patch.of(signals, Window.of_field(field))
    disc = _Patch.of(signals, Window.around(disc_spot.x, disc_spot.y, anatomy.diameter, field))
    # Light and sharpness matter most in the middle of the macula, and a small pupil shades the middle first.
    macula = _Patch.of(signals, Window.around(fovea.x, fovea.y, 1.4 * anatomy.macula_radius, field))
    blocks: dict[Region, list[str]] = {"disc": [], "macula": []}

    if (
        not disc_spot.found
        or field.share_inside(disc_spot.x, disc_spot.y, anatomy.diameter / 2) < spec.min_disc_in_view
    ):
        blocks["disc"].append("disc_not_visible")
    elif (
        cv2.mean(cv2.inRange(disc.pixels, np.array(_CLIPPED), np.full(3, 255)), disc.inside)[0]
        > 255 * spec.max_disc_saturated
    ):
        blocks["disc"].append("disc_overexposed")

    if not fovea.found or field.share_inside(fovea.x, fovea.y, anatomy.macula_radius) <= spec.min_macula_in_view:
        blocks["macula"].append("macula_not_visible")
    darkness = macula if fovea.found and macula.in_view else whole
    centre = _Patch.of(signals, Window.around(fovea.x, fovea.y, 2 * anatomy.diameter, field))
    shadow = min(spec.shadow_level, spec.shadow_share * whole.colour[0])
    is_shaded = fovea.found and centre.in_view and centre.colour[0] < shadow
    if is_shaded or sum(darkness.colour[:2]) / 2 < spec.min_macula_brightness:
        blocks["macula"].append("macula_underexposed")

    clear = np.ones(3)
    if field.has_edge and (isotropy := _isotropy(signals)) < spec.min_isotropy:
        clear *= isotropy
        for reasons in blocks.values():
            reasons.append("out_of_focus")
    for fault in spec.faults:
        value = signals.read(fault.signal)
        if isinstance(value, Map):
            overall = whole.mean_of(value)
            on_disc, on_macula = (patch.mean_of(value) if patch.in_view else overall for patch in (disc, macula))
        else:
            overall = on_disc = on_macula = signals.number(fault.signal)
        clear *= 1 - np.array([overall, on_disc, on_macula])
        if on_disc >= fault.threshold:
            blocks["disc"].append(fault.reason)
        # Retinopathy can lie anywhere, so a clear macula in a spoilt field is not enough.
        if max(on_macula, overall) >= fault.threshold:
            blocks["macula"].append(fault.reason)

    gradable_share = sum(not reasons for reasons in blocks.values()) / len(blocks)
    score = float(clear @ (0.5, 0.2, 0.3)) * (0.6 + 0.4 * gradable_share)
    return Quality(score, {region: tuple(dict.fromkeys(reasons)) for region, reasons in blocks.items()})


def _isotropy(signals: Signals) -> float:
    """Vessels run every way, and motion wipes out one. What lies along it stays sharp, which misleads a network."""
    field = signals.field
    middle = Window.around(field.x, field.y, 1.2 * field.radius, field)
    green = cv2.extractChannel(warp(signals.picture, middle, _MOTION_GRID), 1).astype(np.float32)
    inside = cv2.erode(field_mask(field, middle, _MOTION_GRID), np.ones((9, 9), np.uint8)) > 0
    detail = green - cv2.GaussianBlur(green, (0, 0), 2)
    slopes = np.stack([(cv2.Scharr(detail, -1, *way) * inside).ravel() for way in ((1, 0), (0, 1))])
    weakest, strongest = np.linalg.eigvalsh([[first @ second for second in slopes] for first in slopes])
    return float((weakest + 1) / (strongest + 1))
