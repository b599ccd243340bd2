"""One camera over time: fits its profile, checks it in shadow, freezes it, and watches for drift and dirt."""

import io
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from calibration import dirt
from calibration.drift import drift_warning
from calibration.profile import MIN_PHOTOGRAPHS, Profile
from calibration.storage import write_atomically
from calibration.tones import (
    CHANNELS,
    PERCENTILES,
    Array,
    CalibrationError,
    Thumbnail,
    Tones,
    difference,
    measure,
    typical,
)

FORMAT = 1
FIT_PATIENTS = MIN_PHOTOGRAPHS
SHADOW_PATIENTS = 10
FIRST_PATIENTS = FIT_PATIENTS + SHADOW_PATIENTS  # what drift is measured from
RECENT_PATIENTS = 60
MAX_REMAINING = 0.8  # of the later patients' difference from the reference
MIN_IMPROVEMENT = 2.0  # of that difference; less cannot be seen
_TONES = (len(PERCENTILES), len(CHANNELS))


@dataclass(frozen=True, eq=False)
class _History:
    patients: int = 0
    tones: Array = field(default_factory=lambda: np.zeros((0, *_TONES)))  # of the first patients, then the recent
    marks: Array = field(default_factory=dirt.no_evidence)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, format=FORMAT, patients=self.patients, tones=self.tones, marks=self.marks)
        return file.getvalue()

    @classmethod
    def load(cls, path: Path) -> "_History":
        with path.open("rb") as file, np.load(file) as stored:
            if stored["format"] > FORMAT:
                raise CalibrationError(f"{path} needs a newer fundus-edge")
            history = cls(int(stored["patients"]), stored["tones"], stored["marks"])
        if history.tones.shape[1:] != _TONES or history.marks.shape != dirt.no_evidence().shape:
            raise ValueError("arrays of the wrong shape")
        return history


class Tracker:
    """Keeps `profile.json` and `history.npz` in its folder. Trouble with them is a warning, never an exception."""

    def __init__(self, folder: Path) -> None:
        self._profile_path, self._history_path = folder / "profile.json", folder / "history.npz"
        self.profile: Profile | None = None  # set once it has passed its check, and never changed after
        self.warnings: tuple[str, ...] = ()
        self._history = _History()
        self._dirt: str | None = None
        self._refusal: str | None = None  # a file that must be left as it is
        try:
            self._load()
        except (CalibrationError, OSError) as error:
            self._refusal = f"Colour calibration has stopped learning: {error}."
        self._review(self._refusal)

    @property
    def patients(self) -> int:
        return self._history.patients

    def observe(self, thumbnail: Thumbnail, reference: Tones | None) -> None:
        """Takes one gradable photograph of a new patient. Without a reference, no profile is switched on."""
        if self._refusal:
            return
        tones = np.concatenate([self._history.tones, [measure(thumbnail)]])
        if len(tones) > FIRST_PATIENTS + RECENT_PATIENTS:
            tones = np.delete(tones, FIRST_PATIENTS, axis=0)
        marks = dirt.with_patient(self._history.marks, thumbnail)
        self._history = _History(self.patients + 1, tones, marks)
        trouble = None
        try:
            self._history_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if reference is not None and self.profile is None and (profile := self._proven(reference)):
                profile.save(self._profile_path)  # first, since results will name it
                self.profile = profile
            write_atomically(self._history_path, self._history.to_bytes())
        except OSError as error:
            trouble = f"Colour calibration cannot be saved in {self._history_path.parent}: {error.strerror}."
        self._review(trouble)

    def _proven(self, reference: Tones) -> Profile | None:
        """The profile of twenty patients, if it brings the ten after them nearer the reference."""
        if self.patients < FIRST_PATIENTS or self.patients % SHADOW_PATIENTS:
            return None
        if difference(typical(self._history.tones), reference) < MIN_IMPROVEMENT:
            return None  # nothing to correct, and with tries enough some profile would pass by luck
        try:
            profile = Profile.of(self._history.tones[-FIRST_PATIENTS:-SHADOW_PATIENTS])
        except CalibrationError:
            return None
        later = typical(self._history.tones[-SHADOW_PATIENTS:])
        before, after = difference(later, reference), difference(profile.towards(reference).of_tones(later), reference)
        return profile if after <= min(MAX_REMAINING * before, before - MIN_IMPROVEMENT) else None

    def _review(self, trouble: str | None) -> None:
        tones = self._history.tones
        drift = drift_warning(tones[:FIRST_PATIENTS], tones[FIRST_PATIENTS:])
        self._dirt = dirt.dirt_warning(self._history.marks, standing=self._dirt is not None)
        self.warnings = tuple(filter(None, (trouble, drift, self._dirt)))

    def _load(self) -> None:
        if self._profile_path.exists():
            self.profile = Profile.load(self._profile_path)
        if self._history_path.exists():
            try:
                self._history = _History.load(self._history_path)
            except CalibrationError:
                raise
            except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
                self._history_path.replace(self._history_path.with_suffix(".damaged"))  # it is learnt again
