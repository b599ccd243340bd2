"""Joins screening to the `calibration` package.

colour_reference(photographs)       for a bundle's manifest
load_calibration(path, manifest)    for `screen --calibration`, or a camera's settings
CameraColour(folder)                for the daemon, one for each camera
"""

import logging
import threading
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from calibration import (
    THUMBNAIL_PIXELS,
    CalibrationError,
    Profile,
    Thumbnail,
    Tones,
    Tracker,
    from_table,
    measure,
    to_table,
    typical,
)
from edge_runtime.bundles.manifest import Manifest
from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.reader import Capture
from edge_runtime.pipeline import Calibration, Result
from edge_runtime.screening.field import Field, find_field
from edge_runtime.screening.pyramid import Pixels, Pyramid
from edge_runtime.screening.screener import Screening
from edge_runtime.screening.views import Window, field_mask, warp

log = logging.getLogger(__name__)

MAX_DISC_SHARE = 0.35  # of the field's width; a crop around the disc has other colours than a retina
REMEMBERED_PATIENTS = 500
CAPTURES_PER_UNKNOWN_PATIENT = 2  # one of each eye
_LANDMARK_RADII = (1.0, 0.6)  # of disc and fovea, in disc diameters


def colour_reference(photographs: Iterable[Pixels]) -> dict[str, tuple[float, ...]]:
    """A manifest's `colour_reference`, from whole-field uint8 RGB photographs like those its models learnt from."""
    pictures = map(Pyramid, photographs)
    tones = [measure(field_thumbnail(picture, find_field(picture))) for picture in pictures]
    if not tones:
        raise CalibrationError("a colour reference needs at least one photograph")
    return to_table(typical(tones))


def reference_of(manifest: Manifest) -> Tones:
    """Raises ValueError if the bundle has no reference that can be used."""
    if manifest.colour_reference is None:
        raise CalibrationError(f"bundle {manifest.id} has no colour reference, so it takes no calibration")
    try:
        return from_table(manifest.colour_reference)
    except CalibrationError as error:
        raise CalibrationError(f"the colour reference of bundle {manifest.id} cannot be used: {error}") from error


def load_calibration(path: Path, manifest: Manifest) -> Calibration:
    """A stored profile, fitted to this bundle's reference. Raises ValueError with a message for the user."""
    return Profile.load(path).towards(reference_of(manifest))


def why_unfit(screening: Screening) -> str | None:
    """A short reason if a photograph says nothing sound of its camera's colours."""
    if not any(finding.gradable for finding in screening.findings.values()):
        return "ungradable"
    if screening.anatomy.diameter > MAX_DISC_SHARE * 2 * screening.field.radius:
        return "cropped to the disc"
    return None


def thumbnail_of(photograph: Photograph, screening: Screening) -> Thumbnail:
    anatomy, field = screening.anatomy, screening.field
    centres = np.array([(spot.x, spot.y) for spot in (anatomy.disc, anatomy.fovea)])
    centres = Window.of_field(field).from_picture(centres) * THUMBNAIL_PIXELS
    diameter = anatomy.diameter / (2 * field.radius) * THUMBNAIL_PIXELS
    landmarks = [(x, y, share * diameter) for (x, y), share in zip(centres.tolist(), _LANDMARK_RADII, strict=True)]
    return field_thumbnail(Pyramid(photograph.pixels), field, tuple(landmarks))


def field_thumbnail(
    picture: Pyramid, field: Field, landmarks: tuple[tuple[float, float, float], ...] = ()
) -> Thumbnail:
    window = Window.of_field(field)
    return Thumbnail(warp(picture, window, THUMBNAIL_PIXELS), field_mask(field, window, THUMBNAIL_PIXELS), landmarks)


class CameraColour:
    """One camera's calibration, which fits and switches on by itself. Any thread may call it, and it never raises.

        colour = CameraColour(state / "calibration" / camera_name)
        result = pipeline.process(capture, Camera(name, policy, colour.calibration(manifest)))
        colour.observe(capture, result, manifest)   # after the light and the ledger: it may write a file
        colour.warnings, colour.summary             # for the status

    With `automatic` false it only warns: for a camera whose profile is in the settings, or that is to have none.
    """

    def __init__(self, folder: Path, *, automatic: bool = True) -> None:
        self._tracker, self._automatic = Tracker(folder), automatic
        self._observing = threading.Lock()
        self._seen: deque[int] = deque(maxlen=2 * REMEMBERED_PATIENTS)  # hashes, and only ever in memory
        self._unknown = 0
        self._fitted: tuple[Manifest, Calibration | None] | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        """Sentences for the technician on drift and lens dirt. Each stays for as long as it holds."""
        return self._tracker.warnings

    @property
    def summary(self) -> str:
        """The profile's name, or how far learning has come."""
        if not self._automatic:
            return "off"
        profile = self._tracker.profile
        return profile.name if profile else f"none yet; patients measured: {self._tracker.patients}"

    def calibration(self, manifest: Manifest) -> Calibration | None:
        """What to screen the next capture with. It is worked out once for each bundle."""
        profile, fitted = self._tracker.profile, self._fitted
        if profile is None:
            return None
        if fitted is None or fitted[0] is not manifest:
            reference = self._reference(manifest)
            self._fitted = fitted = (manifest, None if reference is None else profile.towards(reference))
        return fitted[1]

    def observe(self, capture: Capture, result: Result, manifest: Manifest) -> tuple[str, ...]:
        """Takes every screened capture, and measures one for each of the records' patients. Returns the warnings."""
        photograph, screening = capture.content, result.screening
        if isinstance(photograph, Photograph) and screening and not why_unfit(screening):
            with self._observing:
                try:
                    if self._is_new(result.record["patient"], capture.digest):
                        self._tracker.observe(thumbnail_of(photograph, screening), self._reference(manifest))
                except Exception:
                    log.exception("measuring the colours of capture %s failed", capture.id)
        return self.warnings

    def _is_new(self, patient: str | None, digest: str) -> bool:
        picture, person = hash(("picture", digest)), hash(patient or digest)
        if picture in self._seen or person in self._seen:
            return False
        self._seen.extend((picture, person))
        if patient is None:
            self._unknown += 1
            return self._unknown % CAPTURES_PER_UNKNOWN_PATIENT == 0
        return True

    def _reference(self, manifest: Manifest) -> Tones | None:
        try:
            return reference_of(manifest) if self._automatic else None
        except CalibrationError:
            return None
