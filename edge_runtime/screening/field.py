"""Finds the lit circle of a fundus photograph, whatever surrounds it or is burnt in beside it."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from edge_runtime.screening.pyramid import Pixels, Pyramid

THUMBNAIL_PIXELS = 320
EDGE_POINTS = 128
EDGE_TOLERANCE = 1.2  # thumbnail pixels
MIN_EDGE_SHARE = 0.25  # of the outline's points, on the fitted curve
MAX_SQUEEZE = 1.8  # 16:9 frames do get resized to squares

# Fixed draws, so that the same picture always gives the same field.
_DRAWS = np.random.default_rng(0).random((96, 4))
_TURN = np.linspace(0, 2 * math.pi, 96, endpoint=False)
_UNIT_CIRCLE = np.stack([np.cos(_TURN), np.sin(_TURN)], axis=1)


@dataclass(frozen=True)
class Field:
    """The lit area: a circle, or an ellipse if the picture was squeezed, clipped to `bounds`.

    Coordinates are continuous: pixel i covers i to i + 1, so rescaling is a multiplication.
    """

    x: float
    y: float
    radius_x: float
    radius_y: float
    bounds: tuple[float, float, float, float]  # left, top, right, bottom
    has_edge: bool = True  # False for a picture cropped to the inside of its field

    @property
    def radius(self) -> float:
        return math.sqrt(self.radius_x * self.radius_y)

    @cached_property
    def outline(self) -> Pixels:
        """A convex polygon just inside the edge, which is never sharp."""
        reach = 0.985 if self.has_edge else 2.0
        points = _UNIT_CIRCLE * (self.radius_x * reach, self.radius_y * reach) + (self.x, self.y)
        return np.asarray(np.clip(points, self.bounds[:2], self.bounds[2:]))

    def share_inside(self, x: float, y: float, radius: float) -> float:
        """How much of a circle's area lies in the field."""
        rings = np.sqrt((np.arange(4) + 0.5) / 4)[:, None, None]
        stretch = np.array([self.radius_x, self.radius_y]) / self.radius
        points = (rings * _UNIT_CIRCLE[::2] * radius * stretch + (x, y)).reshape(-1, 2)
        inside = ((points >= self.bounds[:2]) & (points <= self.bounds[2:])).all(axis=1)
        if self.has_edge:
            inside &= np.hypot(*((points - (self.x, self.y)) / (self.radius_x, self.radius_y)).T) <= 1
        return float(inside.mean())


def find_field(picture: Pyramid) -> Field:
    """The picture's field. Where no round edge shows, the whole frame, with `has_edge` false."""
    level = max(0, math.ceil(math.log2(max(picture.width, picture.height) / THUMBNAIL_PIXELS)))
    lit = _lit_area(picture.level(level))
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    if contours:
        outline = max(contours, key=cv2.contourArea)[:, 0] + 0.5
        bounds, edge = _split_off_straight_sides(outline, lit.shape)
        if (fit := _fit_edge(edge, lit.shape)) is not None:
            step = 2**level
            x, y, radius_x, radius_y = (float(value) * step for value in fit)
            left, top, right, bottom = (side * step for side in bounds)
            return Field(x, y, radius_x, radius_y, (left, top, right, bottom))
    radius = max(picture.width, picture.height) / 2
    return Field(picture.width / 2, picture.height / 2, radius, radius, (0, 0, picture.width, picture.height), False)


def _lit_area(thumbnail: Pixels) -> Pixels:
    corners = thumbnail[[0, 0, -1, -1], [0, -1, 0, -1]].astype(int)
    # Surrounds are black, grey or white. Text or retina may cover some of the corners.
    neutral = corners[np.ptp(corners, axis=1) < 16]
    surround = sorted(neutral.tolist(), key=sum)[(len(neutral) - 1) // 2] if len(neutral) else [0, 0, 0]
    contrast = _strongest_channel(cv2.absdiff(thumbnail, (*map(float, surround), 0.0)))  # type: ignore[call-overload]
    if max(surround) > 64:
        # A light margin may frame a black surround.
        contrast = cv2.min(contrast, _strongest_channel(thumbnail))
    sample = np.sort(contrast[::4, ::4], axis=None)
    threshold = min(max(0.14 * float(sample[len(sample) * 3 // 4]), 2.0), 22.0)
    _, lit = cv2.threshold(contrast, threshold, 255, cv2.THRESH_BINARY)
    return cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def _strongest_channel(pixels: Pixels) -> Pixels:
    red, green, blue = cv2.split(pixels)
    return cv2.max(cv2.max(red, green), blue)


def _split_off_straight_sides(outline: Pixels, shape: tuple[int, ...]) -> tuple[list[float], Pixels]:
    """The bounds that clip the field, and the points of the outline that can belong to its round edge."""
    bounds = [0.0, 0.0, float(shape[1]), float(shape[0])]
    extremes = [*outline.min(axis=0), *outline.max(axis=0)]
    on_curve = np.ones(len(outline), bool)
    for side, extreme in enumerate(extremes):
        distance = np.abs(outline[:, side % 2] - extreme)
        if abs(extreme - bounds[side]) < 1:
            on_curve &= distance > 0
        elif (distance <= 1).mean() > 0.1:  # far longer than a circle's tangent
            on_curve &= distance > 1
            bounds[side] = float(extreme) + (0.5 if side < 2 else -0.5)
    return bounds, outline[on_curve]


def _fit_edge(edge: Pixels, shape: tuple[int, ...]) -> Pixels | None:
    """Centre and radii of the curve through most of the points. A circle, unless an ellipse is clearly better."""
    if len(edge) < 24:
        return None
    points = edge[np.linspace(0, len(edge) - 1, EDGE_POINTS).astype(int)]
    fit, support = _consensus(points, shape, squeezed=False)
    if support < 0.9:
        ellipse, ellipse_support = _consensus(points, shape, squeezed=True)
        if ellipse_support > max(support + 0.15, 0.75):
            fit, support = ellipse, ellipse_support
    return fit if support >= MIN_EDGE_SHARE else None


def _consensus(points: Pixels, shape: tuple[int, ...], *, squeezed: bool) -> tuple[Pixels, float]:
    """RANSAC. A shadow takes bites out of the field, so points inside a curve are excused; points outside are not."""
    drawn = points[(_DRAWS[:, : 4 if squeezed else 3] * len(points)).astype(int)]
    candidates = _least_squares(drawn, squeezed=squeezed)
    radii = candidates[:, 2:]
    plausible = (
        (radii.min(axis=1) > 0.2 * min(shape))
        & (radii.max(axis=1) < 0.75 * math.hypot(*shape))
        & (radii.max(axis=1) < MAX_SQUEEZE * radii.min(axis=1))
    )
    if not plausible.any():
        return candidates[0], 0.0
    candidates = candidates[plausible]
    offsets = _offsets(points, candidates)
    votes = (np.abs(offsets) < EDGE_TOLERANCE).sum(axis=1) - (offsets > 3 * EDGE_TOLERANCE).sum(axis=1)
    on_edge = np.abs(offsets[votes.argmax()]) < EDGE_TOLERANCE
    refined = _least_squares(points[on_edge][None], squeezed=squeezed)
    return refined[0], float((np.abs(_offsets(points, refined)) < EDGE_TOLERANCE).mean())


def _least_squares(point_sets: Pixels, *, squeezed: bool) -> Pixels:
    """Fits x² + a·y² + b·x + c·y + d = 0 to each set, with a = 1 for a circle. Returns x, y and both radii."""
    middle = point_sets.mean(axis=1, keepdims=True)
    x, y = np.moveaxis(point_sets - middle, 2, 0)
    terms = np.stack([x, y, np.ones_like(x), *([y * y] if squeezed else [])], axis=2)
    target = -(x * x + (0 if squeezed else y * y))[..., None]
    transposed = terms.transpose(0, 2, 1)
    # The ridge keeps draws of collinear or repeated points solvable; they come out implausible.
    solution = np.linalg.solve(transposed @ terms + 1e-4 * np.eye(terms.shape[2]), transposed @ target)[..., 0]
    b, c, d = solution.T[:3]
    a = np.maximum(solution[:, 3], 1e-6) if squeezed else np.ones_like(b)
    radius_x = np.sqrt(np.maximum(b * b / 4 + c * c / (4 * a) - d, 1e-6))
    return np.stack([middle[:, 0, 0] - b / 2, middle[:, 0, 1] - c / (2 * a), radius_x, radius_x / np.sqrt(a)], axis=1)


def _offsets(points: Pixels, curves: Pixels) -> Pixels:
    """How far each point lies outside each curve."""
    x, y, radius_x, radius_y = curves.T[:, :, None]
    reach = np.sqrt(((points[:, 0] - x) / radius_x) ** 2 + ((points[:, 1] - y) / radius_y) ** 2)
    return np.asarray((reach - 1) * radius_x)
