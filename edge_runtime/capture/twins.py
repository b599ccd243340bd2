"""Knows the DICOM and the plain file of one capture when they were encoded separately, so that their digests differ."""

import threading
from collections import deque
from dataclasses import dataclass, replace
from datetime import datetime

import cv2
import numpy as np

from edge_runtime.capture.decode import Photograph
from edge_runtime.capture.identity import Identity
from edge_runtime.capture.names import without_suffix
from edge_runtime.capture.reader import Capture
from edge_runtime.screening.pyramid import Pixels, Pyramid

REMEMBERED = 64

_THUMBNAIL_HALVINGS = 3
_MAX_MEAN_DIFFERENCE, _MAX_DIFFERENCE = 1.5, 12  # grey levels
_MAX_DETAIL_RATIO = 1.25


@dataclass(frozen=True)
class _Trace:
    stem: str
    identity: Identity
    digest: str
    thumbnail: Pixels
    detail: float  # tells a sharp picture from a blurred one, which a thumbnail cannot

    @classmethod
    def of(cls, capture: Capture, photograph: Photograph) -> "_Trace":
        pyramid = Pyramid(photograph.pixels)
        edges = cv2.Laplacian(cv2.extractChannel(pyramid.level(1), 1), cv2.CV_16S)
        detail = cv2.norm(edges, cv2.NORM_L2)
        return cls(
            without_suffix(capture.name), capture.identity, capture.digest, pyramid.level(_THUMBNAIL_HALVINGS), detail
        )

    def is_twin_of(self, other: "_Trace") -> bool:
        return self._same_exposure(other) and self._same_picture(other)

    def _same_exposure(self, other: "_Trace") -> bool:
        ours, theirs = self.identity, other.identity
        same_second = bool(ours.patient) and isinstance(ours.taken, datetime) and ours.taken == theirs.taken
        return (
            (ours.instance_uid is None) != (theirs.instance_uid is None)
            and (self.stem == other.stem or same_second)
            and len({ours.patient, theirs.patient} - {None}) < 2
            and len({ours.eye, theirs.eye} - {None}) < 2
        )

    def _same_picture(self, other: "_Trace") -> bool:
        if self.thumbnail.shape != other.thumbnail.shape:
            return False
        difference = cv2.absdiff(self.thumbnail, other.thumbnail)
        return bool(
            np.mean(difference) <= _MAX_MEAN_DIFFERENCE
            and np.max(difference) <= _MAX_DIFFERENCE
            and max(self.detail, other.detail) <= _MAX_DETAIL_RATIO * min(self.detail, other.detail)
        )


class Twins:
    """Remembers one camera's latest captures. Safe to share between threads.

    Likeness alone never joins two files: one must be DICOM and the other not, and they must share a name, or a patient
    and a second. A pair that is missed is screened twice, which loses nothing.
    """

    def __init__(self) -> None:
        self._recent: deque[_Trace] = deque(maxlen=REMEMBERED)
        self._lock = threading.Lock()

    def unite(self, capture: Capture) -> Capture:
        """The capture, under its earlier twin's digest if it has one."""
        if not isinstance(capture.content, Photograph):
            return capture
        trace = _Trace.of(capture, capture.content)
        with self._lock:
            twin = next((each for each in reversed(self._recent) if trace.is_twin_of(each)), None)
            if twin is None:
                self._recent.append(trace)
        return replace(capture, digest=twin.digest) if twin else capture
