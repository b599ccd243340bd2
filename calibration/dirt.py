"""Finds marks that stay put across patients. Vessels and lesions move from eye to eye, and average out."""

import cv2
import numpy as np

from calibration.tones import THUMBNAIL_PIXELS, Array, Thumbnail, logarithm

MEMORY = 0.96  # the share of the evidence that outlasts each patient, so a cleaned lens is soon believed
MIN_EVIDENCE = 12.0  # what 17 patients in a row give
FULL_VOTE = 0.03  # a place this much darker or lighter than its surround counts fully
MIN_AGREEMENT = 0.75
MIN_STANDING_AGREEMENT = 0.65  # once warned of, so that the warning does not come and go
MIN_AREA = 5  # pixels
_SPOT_SIGMA, _SURROUND_SIGMA = 1.0, 5.0
_MIN_SURROUND = 0.85  # against a surround on one side only, vignetting looks like a mark
_REFLEX = (THUMBNAIL_PIXELS / 2, THUMBNAIL_PIXELS / 2, 6.0)
_RIM = np.ones((9, 9), np.uint8)
_LOGARITHM = logarithm(np.arange(256) + 8.0).astype(np.float32)  # the 8 keeps noise in shadows small
_ROWS, _COLUMNS = ("top", "middle", "bottom"), ("left", "centre", "right")


def no_evidence() -> Array:
    """For each place, the sum of the patients' votes (-1 dark, +1 light) and the number of votes."""
    return np.zeros((2, THUMBNAIL_PIXELS, THUMBNAIL_PIXELS), np.float32)


def with_patient(evidence: Array, thumbnail: Thumbnail) -> Array:
    inside = cv2.erode(thumbnail.field, _RIM, borderValue=(0,))
    # Fixation puts disc and fovea in the same place for everyone, and a clean objective has its reflex too.
    for x, y, radius in (*thumbnail.landmarks, _REFLEX):
        cv2.circle(inside, (round(x), round(y)), round(radius), (0,), cv2.FILLED)
    seen = (inside > 0).astype(np.float32)
    green = cv2.LUT(cv2.extractChannel(thumbnail.pixels, 1), _LOGARITHM) * seen
    spot, spot_seen, surround, surround_seen = (
        cv2.GaussianBlur(each, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
        for sigma in (_SPOT_SIGMA, _SURROUND_SIGMA)
        for each in (green, seen)
    )
    contrast = spot / (spot_seen + 1e-6) - surround / (surround_seen + 1e-6)
    counted = seen * (surround_seen > _MIN_SURROUND)
    return np.asarray(evidence * MEMORY + np.stack([np.clip(contrast / FULL_VOTE, -1, 1) * counted, counted]))


def dirt_warning(evidence: Array, *, standing: bool) -> str | None:
    votes, count = evidence
    agreement = MIN_STANDING_AGREEMENT if standing else MIN_AGREEMENT
    marked = (count >= MIN_EVIDENCE) & (np.abs(votes) >= agreement * count)
    if not marked.any():
        return None
    _, _, stats, centres = cv2.connectedComponentsWithStats(marked.astype(np.uint8))
    largest = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
    if stats[largest, cv2.CC_STAT_AREA] < MIN_AREA:
        return None
    column, row = (centres[largest] * 3 / THUMBNAIL_PIXELS).astype(int)
    place = f"{_ROWS[row]} {_COLUMNS[column]}".replace("middle centre", "centre")
    return f"A mark stays at the {place} of the picture from patient to patient. Clean the camera's lens."
