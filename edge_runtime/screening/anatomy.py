"""Where the disc, cup and fovea are, which eye it is, and the measures that follow from them."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from edge_runtime.bundles import manifest
from edge_runtime.record import Eye
from edge_runtime.screening.pyramid import Pixels
from edge_runtime.screening.signals import Landmarks, Map, Signals, Spot

TYPICAL_DISC_SHARE = 0.14  # of the width of a 45 degree field
TYPICAL_FOVEA_DISTANCE = 2.5  # disc diameters from the disc's centre
_FOVEA_AGREEMENT = 1.0  # disc diameters between the fovea that is seen and the one that the disc points to
_OUTLINE_PIXELS = 128


@dataclass(frozen=True)
class Rims:
    """Widths of the neuroretinal rim, as shares of the disc's diameter."""

    inferior: float
    superior: float
    nasal: float
    temporal: float

    @property
    def obey_isnt(self) -> bool:
        return self.inferior >= self.superior >= self.nasal >= self.temporal


@dataclass(frozen=True)
class Cupping:
    vcdr: float
    rims: Rims
    disc_outline: Pixels  # points of the picture; empty where the mask is
    cup_outline: Pixels


@dataclass(frozen=True)
class Anatomy:
    disc: Spot
    diameter: float
    fovea: Spot
    cupping: Cupping | None

    @property
    def eye(self) -> Eye | None:
        if not (self.disc.found and self.fovea.found) or abs(self.disc.x - self.fovea.x) < self.diameter:
            return None
        return self.likelier_eye

    @property
    def likelier_eye(self) -> Eye:
        """The disc lies on the side of the nose."""
        return "right" if self.disc.x > self.fovea.x else "left"

    @property
    def macula_radius(self) -> float:
        """Two disc diameters, or the way to the disc's edge if that is less."""
        to_edge = math.hypot(self.disc.x - self.fovea.x, self.disc.y - self.fovea.y) - self.diameter / 2
        return min(2 * self.diameter, max(to_edge, self.diameter))


def read_anatomy(signals: Signals, spec: manifest.Anatomy) -> Anatomy:
    """Also tells `signals` the landmarks and the measures, which later models and findings depend on."""
    disc, diameter = _place(signals, spec.disc)
    if spec.disc_size:
        window = signals.window(spec.disc_size)
        share = math.exp(min(max(_at(signals, spec.disc_size, disc), -4.0), 0.0))
        diameter = share * 2 * math.sqrt(window.half_width * window.half_height)
    diameter = diameter or TYPICAL_DISC_SHARE * 2 * signals.field.radius
    fovea = _fovea(signals, spec, disc, diameter)
    signals.landmarks = Landmarks(disc, diameter, fovea)
    if not spec.disc_outline:
        return Anatomy(disc, diameter, fovea, None)
    disc_mask = _enlarged(signals.mask(*spec.disc_outline))
    outline = _outline(disc_mask)
    if len(outline):
        centre, outlined_diameter = _centre_and_diameter(outline)
        disc, diameter = Spot(*centre, disc.found), outlined_diameter
    else:
        disc = Spot(disc.x, disc.y, False)
    cupping = None
    if spec.cup_outline:
        cup_mask = _enlarged(signals.mask(*spec.cup_outline))
        cupping = _cupping(disc_mask, outline, cup_mask, spec, nose_on_right=disc.x > fovea.x)
        signals.measures["measure.vcdr"] = cupping.vcdr
    return Anatomy(disc, diameter, fovea, cupping)


def _place(signals: Signals, signal: str) -> tuple[Spot, float | None]:
    """A landmark, and its diameter if it comes as a mask."""
    if isinstance(spot := signals.read(signal), Spot):
        return spot, None
    mask = signals.mask(signal)
    if len(outline := _outline(_enlarged(mask))):
        centre, diameter = _centre_and_diameter(outline)
        return Spot(*centre, True), diameter
    likeliest = np.unravel_index(mask.values.argmax(), mask.values.shape)
    x, y = mask.window.to_picture((np.array(likeliest[::-1]) + 0.5) / mask.values.shape[::-1])
    return Spot(float(x), float(y), False), None


def _at(signals: Signals, signal: str, spot: Spot) -> float:
    value = signals.read(signal)
    return value.at(spot.x, spot.y) if isinstance(value, Map) else signals.number(signal)


def _fovea(signals: Signals, spec: manifest.Anatomy, disc: Spot, diameter: float) -> Spot:
    seen = _place(signals, spec.fovea)[0] if spec.fovea else None
    if spec.fovea_offset is None:
        inwards = math.copysign(TYPICAL_FOVEA_DISTANCE * diameter, signals.field.x - disc.x)
        return seen or Spot(disc.x + inwards, disc.y, False)
    window = signals.window(spec.fovea_offset[0])
    across, down = (_at(signals, signal, disc) for signal in spec.fovea_offset)
    # Disease can hide the fovea, and a narrow field can cut it off. The disc and its vessels still point to it.
    pointed = Spot(disc.x + across * 2 * window.half_width, disc.y + down * 2 * window.half_height, disc.found)
    if seen is None:
        return pointed
    if not disc.found:
        return seen
    agrees = math.hypot(seen.x - pointed.x, seen.y - pointed.y) < _FOVEA_AGREEMENT * diameter
    return seen if seen.found and agrees else pointed


def _enlarged(mask: Map) -> Map:
    size = max(_OUTLINE_PIXELS, *mask.values.shape)
    return Map(cv2.resize(mask.values, (size, size)), mask.window)


def _outline(mask: Map) -> Pixels:
    """The edge of the mask's largest patch, as points of the picture."""
    contours, _ = cv2.findContours((mask.values > 0.5).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    largest = max(contours, key=cv2.contourArea, default=None)
    if largest is None or cv2.contourArea(largest) < 4:
        return np.empty((0, 2))
    return mask.window.to_picture((cv2.convexHull(largest)[:, 0] + 0.5) / len(mask.values))


def _centre_and_diameter(outline: Pixels) -> tuple[tuple[float, float], float]:
    moments = cv2.moments(outline.astype(np.float32))
    area = moments["m00"]
    return (moments["m10"] / area, moments["m01"] / area), 2 * math.sqrt(area / math.pi)


def _cupping(disc: Map, outline: Pixels, cup: Map, spec: manifest.Anatomy, *, nose_on_right: bool) -> Cupping:
    near = np.ones_like(disc.values)
    if len(outline):  # stray patches elsewhere in the view must not stretch the measures
        corners = np.rint(disc.window.from_picture(outline) * len(near) - 0.5).astype(np.int32)
        near = cv2.dilate(cv2.fillConvexPoly(np.zeros_like(near), corners, (1.0,)), np.ones((7, 7)))
    disc_values = disc.values * near
    cup_values = np.minimum(cup.values, disc_values)
    (top, bottom), (left, right) = (_rims(disc_values.max(axis), cup_values.max(axis)) for axis in (1, 0))
    outlined, reported = np.transpose(spec.vcdr_correction)
    vcdr = float(np.interp(1 - top - bottom, outlined, reported))
    # The correction narrows every rim alike, so that the rims still add up with the ratio.
    keep = (1 - vcdr) / max(top + bottom, 1e-6)
    nasal, temporal = (right, left) if nose_on_right else (left, right)
    rims = Rims(bottom * keep, top * keep, nasal * keep, temporal * keep)
    return Cupping(vcdr, rims, outline, _outline(Map(cup_values, cup.window)))


def _rims(disc_profile: Pixels, cup_profile: Pixels) -> tuple[float, float]:
    """The rim before and after the cup along one axis.

    Lengths are sums of probabilities, not counts of pixels over a threshold: they move smoothly with the model's
    output, so quantisation cannot make them jump, and a faint cup still has one.
    """
    places = np.arange(len(disc_profile))
    disc_length, cup_length = float(disc_profile.sum()) + 1e-6, float(cup_profile.sum()) + 1e-6
    shift = float(places @ cup_profile) / cup_length - float(places @ disc_profile) / disc_length
    both = max(1 - cup_length / disc_length, 0.0)
    before = min(max(both / 2 + shift / disc_length, 0.0), both)
    return before, both - before
